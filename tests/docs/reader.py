"""Follows a page from top to bottom, as its reader would, in a new folder with a new home."""

import contextlib
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

from gateway.config import load_settings
from tests.support.server import KEY, ROOT, Server, clean_environment, free_port

_SHELL = ["bash", "-euo", "pipefail", "-c"]
_STAND_INS = Path(__file__).with_name("stand_ins.sh")
_STARTS_THE_GATEWAY = ("make run\n", "gateway serve\n")
_URL = re.compile(r"https?://[\w.:-]+")


class Reader:
    """`addresses` leads from each origin that the manual names to the test's server for it."""

    def __init__(self, folder, addresses, variables):
        self.printed = ""
        self._folder, self._addresses = folder, dict(addresses)
        self._names = {"__name__": "example"}
        self._servers = []
        self._environment = clean_environment(
            HOME=folder,
            PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            PYTHONPATH=ROOT,
            BASH_ENV=_STAND_INS,
            CLONE=ROOT,
            KEY=KEY,
            **variables,
        )
        (folder / ".venv").symlink_to(sys.prefix)
        (folder / ".curlrc").write_text("fail-with-body\nshow-error\n")

    def follow(self, block):
        {"sh": self._run_shell, "python": self._run_python, "toml": self._load}[block.language](block.text)

    def close(self):
        for server in self._servers:
            server.kill()

    def _localised(self, text):
        """An address that no test server stands for is an error, so that nothing else is ever called."""
        return _URL.sub(lambda url: self._addresses[url[0]], text)

    def _run_shell(self, text):
        if text.endswith(_STARTS_THE_GATEWAY):
            self._serve(text)
            return
        script = f"{self._localised(text)}env -0 > ~/.environment"
        finished = subprocess.run(
            [*_SHELL, script], cwd=self._folder, env=self._environment, capture_output=True, text=True
        )
        assert finished.returncode == 0, f"{text}\n{finished.stdout}\n{finished.stderr}"
        self.printed += finished.stdout
        exported = (self._folder / ".environment").read_text().split("\0")[:-1]
        self._environment = dict(each.split("=", 1) for each in exported)

    def _serve(self, text):
        """It keeps its terminal, so later blocks do not see what it exports."""
        variables = self._environment | {"PORT": free_port(), "GATEWAY_API_KEY": None, "DATABASE_URL": None}
        server = Server(self._folder, [*_SHELL, self._localised(text)], self._folder, **variables)
        self._servers.append(server)
        self._addresses["http://127.0.0.1:8000"] = server.wait_until_ready().url

    def _run_python(self, text):
        self._names["print"] = self._print
        with contextlib.chdir(self._folder), mock.patch.dict(os.environ, self._environment, clear=True):
            exec(self._localised(text), self._names)

    def _print(self, *values):
        self.printed += " ".join(map(str, values)) + "\n"

    def _load(self, text):
        """A part of a file gets a back end, if it has none. A file with a name is also saved."""
        written = {"backends": {"main": {"url": "http://127.0.0.1:8080/v1"}}} | tomllib.loads(text)
        load_settings(written, dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "a-secret"))
        if name := re.match(r"# (\w+\.toml)\n", text):
            (self._folder / name[1]).write_text(self._localised(text))
