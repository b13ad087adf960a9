"""The example host app, under each kind of gunicorn worker."""

import json
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.deploy.clients import HeldStream, assert_leaving_stops_the_back_end
from tests.support.backend import Says
from tests.support.programs import program
from tests.support.server import ROOT, Server, events_of, eventually, free_port

BIN = Path(sys.executable).parent
EXAMPLES = ROOT / "examples"
MESSAGES = "/llm/v1/messages"
OUR_WORKER = "-k gateway.server.worker.Worker"


def host(options, app="host_app:app"):
    port = free_port()
    command = [BIN / "gunicorn", *options.split(), "--no-control-socket", "-b", f"127.0.0.1:{port}", app]
    return {"command": command, "cwd": EXAMPLES, "PORT": port}


@pytest.fixture(
    scope="module",
    params=["-k gthread --threads 4", "-k gthread --threads 4 --preload -w 2", "-k gevent", OUR_WORKER],
)
def hosted(request, _shared_backend, tmp_path_factory):
    settings = {"GATEWAY_BACKEND_URL": _shared_backend.url, "GATEWAY_PING_INTERVAL": 0.3}
    server = Server(tmp_path_factory.mktemp("host"), **host(request.param), **settings)
    try:
        yield server.wait_until_ready("/")
    finally:
        server.kill()


def test_a_stream_flows_and_is_pinged_while_others_are_served(hosted, backend):
    stream = HeldStream(hosted, backend, MESSAGES)
    assert stream.next_of("ping")
    backend.script = Says("Hello.")
    assert hosted.post(MESSAGES).json()["content"][0]["text"] == "Hello."
    stream.go_on.set()
    assert stream.last_event()["type"] == "message_stop"


def test_a_silent_back_end_is_pinged_for_and_hung_up_on(hosted, backend):
    backend.script = Says(before=threading.Event())
    with hosted.post(MESSAGES, stream=True) as response:
        events = events_of(response)
        assert [next(events)["type"], next(events)["type"]] == ["message_start", "ping"]
        eventually(lambda: backend.seen)
    assert backend.hung_up.wait(20)


def test_leaving_a_stream_stops_the_back_end(hosted, backend):
    assert_leaving_stops_the_back_end(hosted, backend, "/llm")
    assert "Traceback" not in hosted.log


def test_our_worker_drains_a_wrapped_app_within_the_hosts_own_time_out(serve, backend, tmp_path):
    (tmp_path / "wrapped.py").write_text("import host_app\napp = lambda *request: host_app.app(*request)\n")
    options = f"{OUR_WORKER} --graceful-timeout 5 --pythonpath {tmp_path}"
    server = serve(wait=False, **host(options, "wrapped:app")).wait_until_ready("/")
    stream = HeldStream(server, backend, MESSAGES)
    server.process.terminate()
    assert "shutting down" in stream.last_event()["error"]["message"]
    assert server.process.wait(60) == 0
    assert re.search(r"default used \d+ output tokens", server.log)


LOGGING_HOST = """
import logging, sys
logging.basicConfig(stream=sys.stderr, level="INFO", format="host %(thread)d %(name)s %(message)s")
from host_app import app
"""


def test_our_gunicorn_settings_leave_the_hosts_logging_alone(serve, tmp_path):
    (tmp_path / "logging_host.py").write_text(LOGGING_HOST)
    options = f"--config python:gateway.server.config --pythonpath {tmp_path}"
    server = serve(wait=False, **host(options, "logging_host:app")).wait_until_ready("/")
    id = server.post(MESSAGES).headers["request-id"]
    (line,) = [line for line in server.log.splitlines() if id in line]
    assert re.match(r'host \d+ gateway.requests {"time"', line)
    assert "Logging error" not in server.log


def test_the_example_runs_as_its_page_says(serve):
    program("curl")
    port = free_port()
    page = (ROOT / "docs/flask.md").read_text().replace(":8000", f":{port}").replace("\\\n", "")
    gunicorn, curl, flask = (
        shlex.split(re.search(rf"^{name} .*", page, re.MULTILINE)[0])
        for name in ("gunicorn", "curl", "flask")
    )
    server = serve(wait=False, command=[BIN / "gunicorn", *gunicorn[1:]], cwd=EXAMPLES, PORT=port)
    server.wait_until_ready("/")

    def output_of(*command):
        return subprocess.check_output(command, cwd=EXAMPLES, env=server.environment, text=True)

    assert json.loads(output_of(*curl))["content"][0]["text"] == "Hello."
    assert "research used 5 output tokens" in server.log
    assert server.post(MESSAGES, key=output_of(BIN / "flask", *flask[1:]).strip()).ok
