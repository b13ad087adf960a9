"""Run a model server on loopback for the length of a `with` block."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

HOST = "127.0.0.1"
SMALL_MODEL = "ibm-granite/granite-4.0-350m"
START_SECONDS = 300
STOP_SECONDS = 5

Command = Sequence[str | Path]


class ServerFailed(Exception):
    """The model server did not come up. The message ends with the last lines of its log."""


@contextmanager
def model_server(command: Command, model: str, log: Path) -> Iterator[str]:
    """Start `command` on a free port, and yield its base URL (`…/v1`) once `model` has answered."""
    port = free_port()
    url = f"http://{HOST}:{port}/v1"
    with running([*command, "--host", HOST, "--port", str(port)], lambda: _answers(url, model), log):
        yield url


@contextmanager
def running(
    command: Command, is_ready: Callable[[], bool], log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[None]:
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
                raise ServerFailed(f"The model server did not start. {log} ends with:\n{last_lines}")
            time.sleep(0.25)
        yield
    finally:
        stop(server, STOP_SECONDS)


def stop(process: "subprocess.Popen[bytes]", patience: float) -> None:
    """Ask it to end, and insist after `patience` seconds or on an interrupt."""
    process.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
    finally:
        process.kill()
        process.wait()


def direct_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # a proxy cannot reach our loopback
    return session


def _answers(url: str, model: str) -> bool:
    # An open port proves little: a server may load its model on the first request.
    greeting = {"model": model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    try:
        with direct_session() as session:
            return session.post(f"{url}/chat/completions", json=greeting, timeout=60).ok
    except requests.RequestException:
        return False


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
