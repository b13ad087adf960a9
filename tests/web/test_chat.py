"""The Chat Completions endpoint, through the official `openai` SDK."""

import json
import threading

import openai
import pytest

from tests.support.backend import Answers, Says, call, chunk, refuses, sse
from tests.support.server import HELLO, events_of


def test_a_whole_answer(gateway, backend):
    backend.script = Says("So.", call("forecast", '{"a":1}'), finish="tool_calls")
    raw = gateway.openai().chat.completions.with_raw_response.create(
        model="small",
        messages=HELLO,
        seed=10**30,
        temperature=0.1,
        max_completion_tokens=10**6,
        extra_body={"models": ["dear"]},
    )
    answer = raw.parse()
    assert (answer.id, answer.usage.total_tokens) == (f"chatcmpl-{raw.headers['request-id']}", 35)
    assert answer.choices[0].message.tool_calls[0].function.arguments == '{"a":1}'
    assert backend.sent == {
        "model": "small",
        "messages": HELLO,
        "seed": 10**30,
        "temperature": 0.1,
        "max_tokens": 32_768,
    }
    assert raw.headers["X-Gateway-Left-Out"] == "models"


@pytest.mark.parametrize("wants_usage", [False, True])
def test_a_stream_is_metered_whether_or_not_the_client_asks(gateway, wants_usage):
    options = {"include_usage": wants_usage}
    stream = gateway.openai().chat.completions.create(
        model="small", messages=HELLO, stream=True, stream_options=options
    )
    chunks = list(stream)
    assert "".join(choice.delta.content or "" for each in chunks for choice in each.choices) == "Hello."
    assert [each.usage.total_tokens for each in chunks if each.usage] == [35] * wants_usage
    record = gateway.record_of(stream.response)
    assert (record["dialect"], record["output_tokens"], record["estimated"]) == ("chat", 5, False)


@pytest.mark.parametrize("whole", [False, True])
def test_the_sdk_can_gather_calls_that_came_without_indexes(gateway, backend, whole):
    backend.script = Says(
        call("a", "{}", None, "x"), call("b", '{"c"', None, "y"), call(None, ":1}", None, None)
    )
    if whole:
        backend.script = Answers(200, Says(call("a", "{}", 0, "x"), call("b", '{"c":1}', 1, "y")).whole())
    with gateway.openai().chat.completions.stream(model="small", messages=HELLO) as stream:
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [(each.function.name, each.function.arguments) for each in calls] == [
        ("a", "{}"),
        ("b", '{"c":1}'),
    ]


def test_a_broken_stream_raises_and_shows_no_finish_reason(gateway, backend):
    broken = chunk({}, finish_reason="stop") + sse({"error": {"message": "died"}})
    backend.script = Says("Par", go_on := threading.Event(), broken)
    stream = gateway.openai().chat.completions.create(model="small", messages=HELLO, stream=True)
    go_on.set()
    reasons = set()
    with pytest.raises(openai.APIError, match="died"):
        reasons.update(each.choices[0].finish_reason for each in stream)
    assert reasons == {None}


def test_several_choices_must_all_finish(gateway, backend):
    backend.script = Says("a", go_on := threading.Event(), chunk({"content": "b"}, index=1), end="close")
    response = gateway.post("/v1/chat/completions", stream=True, n=2)
    go_on.set()
    assert "broke off" in list(events_of(response))[-1]["error"]["message"]


def test_text_after_an_early_finish_reason_keeps_its_order(gateway, backend):
    backend.script = Says(chunk({"content": "A"}, finish_reason="stop"), "B")
    choices = [event["choices"][0] for event in events_of(gateway.post("/v1/chat/completions", stream=True))]
    assert (
        "".join(choice["delta"].get("content") or choice["finish_reason"] or "" for choice in choices)
        == "ABstop"
    )


def test_errors_have_openais_shape(gateway, backend):
    backend.script = refuses(
        "maximum context length is 8 tokens. However, your messages resulted in 9 tokens"
    )
    with pytest.raises(openai.BadRequestError) as raised:
        gateway.openai().chat.completions.create(model="small", messages=HELLO)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(openai.AuthenticationError):
        gateway.openai("wrong").chat.completions.create(model="small", messages=HELLO)
    error = json.loads(gateway.post("/v1/chat/completions", messages=[1]).content)["error"]
    assert error["message"] == "messages.0: Must be an object with a role."
