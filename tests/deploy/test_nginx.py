"""The files in deploy/, changed only where they name a port or a path."""

import copy
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import requests

from tests.deploy.clients import (
    IMPATIENT,
    HeldStream,
    assert_late_failure_raises,
    assert_leaving_stops_the_back_end,
    slow_unstreamed_call,
)
from tests.support.backend import Says
from tests.support.programs import program
from tests.support.server import HELLO, KEY, ROOT, Server, eventually, free_port

MAIN_CONFIG = """
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
        access_log off;
        client_body_temp_path temp; proxy_temp_path temp;
        fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
        include site.conf;
    }
"""


def shipped(name, changes):
    text = (ROOT / "deploy" / name).read_text()
    for old, new in changes.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def front(_shared_backend, tmp_path_factory):
    """Puts nginx before a server, and gives the same server at nginx's address."""
    nginx, running = program("nginx"), []

    def start(**variables):
        folder, port = tmp_path_factory.mktemp("nginx"), free_port()
        server = Server(folder, GATEWAY_BACKEND_URL=_shared_backend.url, GATEWAY_MODEL="small", **variables)
        ports = {"127.0.0.1:8000": f"127.0.0.1:{server.port}", "listen 80;": f"listen 127.0.0.1:{port};"}
        (folder / "site.conf").write_text(shipped("nginx.conf", ports))
        (folder / "nginx.conf").write_text(MAIN_CONFIG)
        running.append((server, subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "errors"])))
        proxied = copy.copy(server.wait_until_ready())
        proxied.port, proxied.url = port, f"http://127.0.0.1:{port}"
        return proxied.wait_until_ready()

    yield start
    for server, proxy in running:
        server.kill()
        proxy.kill()
        proxy.wait()


@pytest.fixture(scope="module")
def proxied(front):
    return front()


@pytest.fixture(scope="module")
def impatient(front):
    return front(**IMPATIENT)


def test_tokens_arrive_while_the_back_end_is_still_writing(proxied, backend):
    stream = HeldStream(proxied, backend)
    assert stream.response.headers["server"].startswith("nginx")
    stream.go_on.set()
    assert stream.last_event()["type"] == "message_stop"


def test_a_20_mb_request_passes(proxied, backend):
    picture = {"type": "base64", "media_type": "image/png", "data": "A" * 20_000_000}
    response = proxied.post(messages=[{"role": "user", "content": [{"type": "image", "source": picture}]}])
    assert response.json()["content"][0]["text"] == "Hello."
    assert len(backend.seen[-1].raw) > 20_000_000


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversize_request_gets_the_gateways_own_413(proxied, backend, chunked):
    body = b" " * 40 * 2**20
    response = requests.post(
        f"{proxied.url}/v1/messages",
        iter([body]) if chunked else body,
        headers={"x-api-key": KEY},
        timeout=60,
    )
    assert (response.status_code, response.json()["error"]["type"]) == (413, "request_too_large")
    assert proxied.post().ok


def test_leaving_a_stream_stops_the_back_end(proxied, backend):
    assert_leaving_stops_the_back_end(proxied, backend)


def test_leaving_before_any_answer_stops_the_back_end(proxied, backend):
    backend.script = Says(before=threading.Event())
    body = json.dumps({"messages": HELLO})
    head = f"POST /v1/messages HTTP/1.1\r\nhost: here\r\nx-api-key: {KEY}\r\ncontent-length: {len(body)}"
    with socket.create_connection(("127.0.0.1", proxied.port)) as client:
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        eventually(lambda: backend.seen)
    assert backend.hung_up.wait(20)


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_a_slow_unstreamed_call_is_kept_alive(impatient, backend, sdk):
    assert slow_unstreamed_call(impatient, backend, sdk) == "Late."


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_a_failure_after_the_status_raises(impatient, backend, sdk):
    assert_late_failure_raises(impatient, backend, sdk)


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "messages-gateway.service"
    unit.write_text(shipped(unit.name, {"/opt/messages-gateway/bin": str(Path(sys.executable).parent)}))
    verdict = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stderr
    assert unit.name not in verdict.stderr  # an unknown key is only a warning
