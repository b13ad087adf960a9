"""No way of asking makes a request much cheaper for the client than it is for the operator."""

import threading

import pytest

from tests.support.backend import Says, refuses
from tests.support.server import eventually
from tests.support.translation import message_in, summary, user

NEVER = threading.Event()
LONG = "The tide turns at noon, and the boats come in together. " * 4000  # about 52,000 tokens
REASONED = {
    "prompt_tokens": 5000,
    "completion_tokens": 20_000,
    "prompt_tokens_details": {"cached_tokens": 4000},
    "completion_tokens_details": {"reasoning_tokens": 19_990},
}


def after(seconds):
    """A step that waits so long from the moment that the back end reaches it."""

    class Pause(threading.Event):
        timer = None

        def wait(self, timeout):
            if not self.timer:
                self.timer = threading.Timer(seconds, self.set)
                self.timer.start()
            return super().wait(timeout)

    return Pause()


def tokens(record):
    return record["input_tokens"], record["cached_tokens"], record["output_tokens"]


def line_after(gateway, logged):
    return eventually(lambda: gateway.request_lines[logged:])[0]


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_at_the_last_word_pays_what_the_back_end_reports(serve, backend, stream):
    backend.script = Says("Four. ", "FIN", after(0.05), usage=REASONED)
    gateway = serve()
    response = gateway.post(stream=stream, stop_sequences=["FIN"], max_tokens=30_000)
    assert summary(message_in(response.content)) == ["Four. "]
    assert tokens(gateway.record_of(response)) == (1000, 4000, 20_000)


def test_so_does_leaving_at_the_last_word(serve, backend, open_request):
    backend.script = Says("Four.", end := threading.Event(), usage=REASONED)
    gateway = serve()
    with open_request(gateway, stream=True, max_tokens=30_000) as client:
        client.recv(1)
    threading.Timer(0.05, end.set).start()
    line = line_after(gateway, 0)
    assert (line["outcome"], tokens(line)) == ("client_left", (1000, 4000, 20_000))


@pytest.mark.parametrize("kind", ["gemini", "generic"], ids=["known", "found out"])
def test_hidden_reasoning_is_not_had_free_by_stopping_long_before_the_end(serve, backend, kind):
    gateway = serve(GATEWAY_BACKEND_KIND=kind)
    if kind == "generic":
        backend.script = Says("Four.", usage=REASONED)
        assert gateway.post(max_tokens=30_000).ok
    backend.script = Says("Four. FIN", after(1), "And so on.", usage=REASONED)
    response = gateway.post(stop_sequences=["FIN"], max_tokens=30_000)
    assert (summary(response.json()), gateway.record_of(response)["output_tokens"]) == (["Four. "], 20_000)


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_before_the_first_token_pays_for_the_prompt_and_uses_the_quota(
    serve, backend, open_request, stream
):
    backend.script = Says(before=NEVER)
    gateway = serve(GATEWAY_TOKENS_PER_MINUTE=60_000)
    with open_request(gateway, stream=stream, messages=[user(LONG)]):
        eventually(lambda: backend.seen)
    assert line_after(gateway, 0)["input_tokens"] == pytest.approx(52_000, rel=0.15)
    assert gateway.post(messages=[user(LONG)]).status_code == 429


def test_a_request_that_the_back_end_failed_is_free(gateway, backend):
    backend.script = refuses("Broken.", 500)
    assert tokens(gateway.record_of(gateway.post(messages=[user(LONG)]))) == (0, 0, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"chat_template_kwargs": {"notes": LONG}},
        {"messages": [{"role": "user", "content": "Hi", "notes": LONG}]},
    ],
    ids=["template", "message"],
)
def test_text_anywhere_in_a_request_needs_credit(serve, backend, key_of, fields):
    gateway = serve(f'backends.b.url = "{backend.url}"\nmodels.small.price = {{input = 1000, output = 0}}')
    key = key_of(gateway, "acme")
    gateway.cli("credit", "add", "acme", 10)
    assert gateway.post("/v1/chat/completions", key, **fields).status_code == 402
    assert gateway.post("/v1/chat/completions", key).ok
