"""The real Claude Code, llama.cpp and Ollama. `make test-live` installs them."""

import json
import os
import subprocess

import pytest

from scripts import live_tools

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
}


def installed(path):
    if not path.exists():
        pytest.fail(f"{path} is missing: run `make test-live`", pytrace=False)
    return path


@pytest.fixture(scope="session")
def claude(tmp_path_factory):
    """`claude(cwd, env, *args)` runs `claude --print *args` and returns its JSON result, an error's too.

    It sees none of the developer's settings or keys: each call has a new home, unless `env` names one
    (as `--continue` needs).
    """
    program = installed(live_tools.CLAUDE)

    def run(cwd, env, *args, timeout=120):
        assert "ANTHROPIC_BASE_URL" in env, "without it, Claude Code would call Anthropic"
        home = str(tmp_path_factory.mktemp("home"))
        finished = subprocess.run(
            [program, "--print", "--output-format", "json", *args],
            cwd=cwd,
            env={"HOME": home, "TMPDIR": home, "PATH": os.defpath, **QUIET, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert finished.stdout, f"Claude Code ended with status {finished.returncode}: {finished.stderr}"
        return json.loads(finished.stdout)

    return run


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The base URL (`…/v1`) of llama.cpp, serving `live_tools.MODEL`."""
    installed(live_tools.LLAMA_SERVER)
    installed(live_tools.GGUF)
    with live_tools.running_llama(tmp_path_factory.mktemp("llama") / "server.log") as url:
        yield url


@pytest.fixture(scope="session")
def ollama_server(tmp_path_factory):
    """The base URL (`…/v1`) of Ollama, serving `live_tools.MODEL` in a window of `OLLAMA_WINDOW`."""
    installed(live_tools.OLLAMA)
    installed(live_tools.GGUF)
    with live_tools.running_ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url
