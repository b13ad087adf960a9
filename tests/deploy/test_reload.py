"""SIGHUP, and a settings file that changes under a running server."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from tests.deploy.clients import HeldStream
from tests.support.backend import Says
from tests.support.server import HELLO, KEY, eventually

FAULTS = {
    "[limits": "gateway.toml: ",
    "limits.concurency = 3": "limits.concurency",
    "masking.patterns.broken = '('": "masking",
    "models.other = { backends = 'own', tokenizer = 'missing.json' }": "models.other.tokenizer",
}


@pytest.fixture
def settings(backend):
    def text(model="small", more=""):
        lines = f"default_model = '{model}'", f"backends.own.url = '{backend.url}'", more
        return "\n".join(["limits.requests_per_minute = 1_000_000", *lines])

    backend.models = [{"id": "small"}, {"id": "large"}]
    return text


def rewrite(server, text):
    Path(server.environment["GATEWAY_CONFIG"]).write_text(text)


def served_model(server):
    return server.post().json()["model"]


def test_a_reload_under_load_loses_nothing(serve, settings):
    server = serve(settings(), WEB_CONCURRENCY=2, GATEWAY_CONCURRENCY=99)
    done = threading.Event()

    def ask_until_done():
        with requests.Session() as session:
            while not done.wait(0.02):
                body = {"max_tokens": 9, "messages": HELLO}
                response = session.post(f"{server.url}/v1/messages", json=body, headers={"x-api-key": KEY})
                response.raise_for_status()

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(ask_until_done) for _ in range(8)]
        try:
            for model in ("large", "small"):
                old = set(server.worker_pids)
                rewrite(server, settings(model))
                os.killpg(server.process.pid, signal.SIGHUP)
                eventually(lambda old=old: old.isdisjoint(server.worker_pids), 60)
                assert served_model(server) == model
        finally:
            done.set()
    assert [client.exception() for client in clients] == [None] * 8
    eventually(lambda: len(server.worker_pids) == 2)
    assert "ERROR" not in server.log


def test_a_stream_outlasts_the_grace_and_an_idle_connection_gets_its_next_answer(serve, settings, backend):
    server = serve(settings(), GATEWAY_SHUTDOWN_GRACE=0.1)
    [old] = server.worker_pids
    stream = HeldStream(server, backend)
    backend.script = Says("Hello.")
    with requests.Session() as idle, requests.Session() as probe:
        idle.get(f"{server.url}/readyz")
        probe.get(f"{server.url}/readyz")
        rewrite(server, settings("large"))
        server.process.send_signal(signal.SIGHUP)
        # The old worker accepts connections for a moment after the new one has begun to.
        eventually(lambda: probe.get(f"{server.url}/readyz").headers["connection"] == "close", 60)

        [new] = set(server.worker_pids) - {old}
        os.kill(new, signal.SIGKILL)  # the retiring worker must not count as its replacement
        assert served_model(server.wait_until_ready()) == "large"

        answer = idle.get(f"{server.url}/readyz")
        assert (answer.status_code, answer.headers["connection"]) == (200, "close")
    stream.go_on.set()
    assert stream.last_event()["type"] == "message_stop"
    stream.response.close()
    assert server.post().ok


def test_a_stop_reaches_retiring_workers(serve, settings, backend):
    server = serve(settings(), GATEWAY_SHUTDOWN_GRACE=0.1)
    stream = HeldStream(server, backend)
    backend.script = Says("Hello.")
    rewrite(server, settings("large"))
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: served_model(server) == "large")
    server.process.terminate()
    assert stream.last_event()["type"] == "error"
    assert server.process.wait(60) == 0


def reload(server):
    server.process.send_signal(signal.SIGHUP)


def kill_the_worker(server):
    os.kill(*server.worker_pids, signal.SIGKILL)


@pytest.mark.parametrize("event", [reload, kill_the_worker])
def test_a_bad_file_is_reported_and_the_running_settings_stay(serve, settings, event):
    server = serve(settings())
    for fault, report in FAULTS.items():
        [old], logged = server.worker_pids, len(server.log)
        rewrite(server, settings("large", fault))
        event(server)
        eventually(lambda old=old: old not in server.worker_pids, 60)
        assert served_model(server.wait_until_ready()) == "small"
        assert report in server.log[logged:].partition("the running ones stay.")[2]

    rewrite(server, settings("large"))
    reload(server)
    eventually(lambda: served_model(server) == "large")
