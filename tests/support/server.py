"""A real gunicorn with the gateway in it, and clients for it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import anthropic
import openai
import requests

ROOT = Path(__file__).parents[2]
KEY = "sk-test-client"
BACKEND_KEY = "backend-key-1234"
GUNICORN = [sys.executable, "-m", "gunicorn", "wsgi:app"]
HELLO = [{"role": "user", "content": "Hello"}]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=20):
    """The first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return result


def clean_environment(**variables):
    """Nothing of the developer's own settings; None leaves a variable out."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}
    return kept | {name: str(value) for name, value in variables.items() if value is not None}


def events_of(response):
    """The events of a streamed `requests` response, as they come."""
    for line in response.iter_lines(chunk_size=None, delimiter=b"\n"):
        if line.startswith(b"data: ") and line != b"data: [DONE]":
            yield json.loads(line[6:])


class Server:
    def __init__(self, folder, command=GUNICORN, cwd=ROOT, **variables):
        self.port = variables.setdefault("PORT", free_port())
        self.url = f"http://127.0.0.1:{self.port}"
        defaults = {"GATEWAY_API_KEY": KEY, "DATABASE_URL": f"sqlite:///{folder}/gateway.db"}
        self.environment = clean_environment(**defaults | variables)
        self._log = Path(folder) / f"server-{self.port}.log"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=cwd, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )

    def wait_until_ready(self, path="/healthz"):
        def answers():
            assert self.process.poll() is None, f"the server stopped:\n{self.log}"
            with contextlib.suppress(requests.ConnectionError):
                return requests.get(self.url + path, timeout=30).ok

        eventually(answers, 60)
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def request_lines(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]

    @property
    def worker_pids(self):
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True)
        return [int(pid) for pid in found.stdout.split()]

    def anthropic(self, key=KEY):
        """The official SDK, refusing any reply that does not fit its types."""
        return anthropic.Anthropic(
            base_url=self.url, api_key=key, max_retries=0, _strict_response_validation=True
        )

    def openai(self, key=KEY):
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True
        )

    def post(self, path="/v1/messages", key=KEY, headers=(), **fields):
        body = {"max_tokens": 100, "messages": HELLO} | fields
        headers = {"x-api-key": key} | dict(headers)
        return requests.post(
            self.url + path, json=body, headers=headers, stream=fields.get("stream"), timeout=60
        )

    def get(self, path, key=KEY, **query):
        return requests.get(self.url + path, query, headers={"x-api-key": key}, timeout=60)

    def record_of(self, response, key=KEY):
        return self.get(f"/v1/usage/{response.headers['request-id']}", key).json()

    def cli(self, *arguments):
        """The output of `gateway …`, with this server's settings."""
        command = [sys.executable, "-m", "gateway", *map(str, arguments)]
        finished = subprocess.run(command, cwd=ROOT, env=self.environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    @contextlib.contextmanager
    def running(self):
        try:
            yield self.wait_until_ready()
        finally:
            self.kill()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
