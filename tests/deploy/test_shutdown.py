import contextlib
import http.client
import json
import os
import signal
import sqlite3
import threading

import pytest
import requests

from tests.deploy.clients import HeldStream
from tests.support.backend import Says
from tests.support.server import HELLO, KEY, eventually

NEVER = 3600  # a grace that would outlast the test


def assert_clean_exit(server):
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log
    assert "ERROR" not in server.log


def records(folder):
    with contextlib.closing(sqlite3.connect(folder / "gateway.db")) as database:
        return dict(database.execute("SELECT id, outcome FROM gateway_usage WHERE output_tokens > 0"))


def is_ready(server):
    with contextlib.suppress(requests.ConnectionError):
        return server.get("/readyz").ok


def kept_connection(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("GET", "/readyz")
    assert connection.getresponse().read() == b'{"status":"ready"}'
    return contextlib.closing(connection)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["master", "every process"])
def test_running_streams_finish_and_idle_connections_hold_nothing_up(serve, backend, send, tmp_path):
    server = serve(GATEWAY_SHUTDOWN_GRACE=NEVER, WEB_CONCURRENCY=2)
    stream = HeldStream(server, backend)
    with kept_connection(server) as idle:
        send(server.process.pid, signal.SIGTERM)
        eventually(lambda: not is_ready(server))
        assert idle.sock.recv(1) == b""
        stream.go_on.set()
        assert stream.last_event()["type"] == "message_stop"
        assert_clean_exit(server)
    assert records(tmp_path) == {stream.response.headers["request-id"]: "ok"}


def test_readyz_answers_503_to_a_probe_that_is_on_its_way(serve):
    server = serve()
    with kept_connection(server) as probe:
        [worker] = server.worker_pids
        os.kill(worker, signal.SIGSTOP)  # so that the signal and the probe arrive together
        os.killpg(server.process.pid, signal.SIGTERM)
        probe.request("GET", "/readyz")
        os.kill(worker, signal.SIGCONT)
        assert probe.getresponse().status == 503
    assert_clean_exit(server)


def test_a_connection_that_was_busy_at_the_signal_is_not_reset_under_its_next_request(serve, backend):
    server = serve(GATEWAY_SHUTDOWN_GRACE=NEVER)
    backend.script = Says("Hi", go_on := threading.Event())
    with kept_connection(server) as kept:
        body = json.dumps({"max_tokens": 9, "messages": HELLO, "stream": True})
        kept.request("POST", "/v1/messages", body, {"x-api-key": KEY})
        assert kept.sock.recv(12) == b"HTTP/1.1 200"
        server.process.terminate()
        eventually(lambda: not is_ready(server))
        kept.sock.sendall(b"GET /readyz HTTP/1.1\r\nHost: gateway\r\n\r\n")
        go_on.set()
        assert b"HTTP/1.1 503" in b"".join(iter(lambda: kept.sock.recv(65536), b""))
    assert_clean_exit(server)


@pytest.mark.parametrize(
    ("send", "stop", "grace"),
    [(os.kill, signal.SIGTERM, 0.5), (os.killpg, signal.SIGTERM, 0.5), (os.killpg, signal.SIGINT, NEVER)],
    ids=["master", "every process", "Ctrl-C"],
)
def test_what_still_runs_ends_with_an_error_and_a_record(serve, backend, send, tmp_path, stop, grace):
    server = serve(GATEWAY_SHUTDOWN_GRACE=grace)
    stream = HeldStream(server, backend)
    backend.script = Says(before=threading.Event())
    unstreamed = []
    (waiting := threading.Thread(target=lambda: unstreamed.append(server.post()))).start()
    eventually(lambda: len(backend.seen) == 2)
    send(server.process.pid, stop)
    assert stream.last_event()["error"] == {
        "type": "api_error",
        "message": "The gateway is shutting down. Send the request again.",
    }
    waiting.join()
    assert (unstreamed[0].status_code, unstreamed[0].headers["x-should-retry"]) == (503, "true")
    assert_clean_exit(server)
    assert records(tmp_path) == {stream.response.headers["request-id"]: "error"}


def test_a_client_that_has_stopped_reading_leaves_its_record(serve, backend, tmp_path):
    config = f'backends.b.url = "{backend.url}"\nmodels.small.max_output = 10_000_000'
    server = serve(config, GATEWAY_SHUTDOWN_GRACE=1, GATEWAY_CLIENT_TIMEOUT=NEVER)
    backend.script = Says("word " * 3_000_000, threading.Event())  # more than the sockets' buffers hold
    with server.post(stream=True, max_tokens=None) as unread:
        server.process.terminate()
        assert_clean_exit(server)
    assert records(tmp_path) == {unread.headers["request-id"]: "client_left"}


def test_a_stop_reaches_workers_that_are_still_starting(serve):
    server = serve(wait=False, GATEWAY_SHUTDOWN_GRACE=NEVER, WEB_CONCURRENCY=3)
    eventually(lambda: "is serving at" in server.log, 60)
    eventually(lambda: len(server.worker_pids) > 1)
    server.process.terminate()
    assert_clean_exit(server)
