"""What clients do to every kind of deployment."""

import contextlib
import threading

import anthropic
import openai
import pytest

from tests.support.backend import Says
from tests.support.server import HELLO, events_of, eventually

IMPATIENT = {"GATEWAY_KEEP_ALIVE_AFTER": 0.05, "GATEWAY_PING_INTERVAL": 0.05}


class HeldStream:
    """A stream whose first text has arrived, and whose back end holds the rest until `go_on` is set."""

    def __init__(self, server, backend, path="/v1/messages", **options):
        self.go_on = threading.Event()
        backend.script = Says("First", self.go_on, " and last")
        self.response = server.post(path, stream=True, **options)
        self.events = events_of(self.response)
        assert self.next_of("content_block_delta")["delta"]["text"] == "First"

    def next_of(self, type):
        return next(event for event in self.events if event["type"] == type)

    def last_event(self):
        return list(self.events)[-1]


def slow_unstreamed_call(server, backend, sdk):
    """The text that an official SDK reads, from a back end that is silent until the client has a status."""
    go_on = threading.Event()
    backend.script = Says("Late.", go_on)
    api = _api(server, sdk)
    with api.with_streaming_response.create(model="small", max_tokens=9, messages=HELLO) as response:
        assert response.status_code == 200
        go_on.set()
        body = response.read()
        assert body.startswith(b" ")
        reply = response.parse()
    return reply.content[0].text if sdk == "anthropic" else reply.choices[0].message.content


def assert_late_failure_raises(server, backend, sdk):
    go_on = threading.Event()
    backend.script = Says("Half", go_on, end="cut")
    statuses = []

    def on_status(response):
        statuses.append(response.status_code)
        go_on.set()

    api = _api(server, sdk, on_status)
    with pytest.raises({"anthropic": anthropic, "openai": openai}[sdk].APIConnectionError):
        api.create(model="small", max_tokens=9, messages=HELLO)
    assert statuses == [200]


def assert_leaving_stops_the_back_end(server, backend, prefix=""):
    with contextlib.closing(HeldStream(server, backend, f"{prefix}/v1/messages").response) as response:
        usage = f"{prefix}/v1/usage/{response.headers['request-id']}"
    assert backend.hung_up.wait(20)
    assert eventually(lambda: server.get(usage).json().get("outcome")) == "client_left"


def _api(server, sdk, *on_status):
    hooks = {"response": list(on_status)}
    if sdk == "anthropic":
        return server.anthropic().copy(http_client=anthropic.DefaultHttpxClient(event_hooks=hooks)).messages
    return server.openai().copy(http_client=openai.DefaultHttpxClient(event_hooks=hooks)).chat.completions
