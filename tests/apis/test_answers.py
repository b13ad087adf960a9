"""Answers that are not what they seem: empty, failed, over the cap, or with reasoning in the text."""

import json

import pytest

from gateway.apis.refusals import error_body
from gateway.errors import BackendErrorResponse
from gateway.relay.rules.base import UnusableAnswer
from tests.support.backend import USAGE, Says, call, sse
from tests.support.translation import (
    answered,
    assistant,
    chat_reply,
    message_in,
    parse,
    prompt_for,
    reply,
    reply_bytes,
    result,
    sent_before_the_end,
    summary,
    tool,
    tool_use,
    translated,
    user,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
SILENT = USAGE | {"completion_tokens": 1, "total_tokens": 31}


@both_ways
@pytest.mark.parametrize("ask", [reply, chat_reply])
@pytest.mark.parametrize(
    "says",
    [Says(usage=SILENT), Says("\n", " "), Says("<think></think>"), Says("Let me look.", finish="tool_calls")],
)
def test_nothing_is_not_an_answer(says, ask, stream):
    with pytest.raises(UnusableAnswer):
        ask(says, stream, tools=[tool()])


@both_ways
def test_silence_after_a_result_is_legitimate_unless_tokens_were_spent(stream):
    turns = [user("Go"), assistant(tool_use()), user(result()), {"role": "system", "content": "A reminder."}]
    assert reply(Says(usage=SILENT), stream, messages=turns)["content"] == []
    assert (
        chat_reply(Says(usage=SILENT), stream, messages=[{"role": "tool", "content": "Dry"}]).finish == "stop"
    )
    with pytest.raises(UnusableAnswer):
        reply(Says(usage=USAGE | {"completion_tokens": 44}), stream, messages=turns)


@both_ways
def test_other_answers_that_may_be_empty(stream):
    assert reply(Says(finish="length"), stream)["stop_reason"] == "max_tokens"
    assert reply(Says("END"), stream, stop_sequences=["END"])["stop_reason"] == "stop_sequence"
    assert chat_reply(Says(), stream, stop="END").finish == "stop"
    assert chat_reply(Says({"images": [{"image_url": {"url": "data:,"}}]}), stream).finish == "stop"


def test_blank_text_does_not_commit_a_stream():
    assert sent_before_the_end(["\n", " "]) == ""
    assert sent_before_the_end(["\n", " ", "a"]) == "\n a"


@pytest.mark.parametrize(
    "body",
    [
        {"choices": None, "base_resp": {"status_code": 2013, "status_msg": "no moon"}},
        {"choices": [{"delta": {}}], "base_resp": {"status_code": 1, "status_msg": "no moon"}},
        {"code": 500, "msg": "no moon", "success": False},
        {"error_code": 336003, "error_msg": "no moon"},
        {"errors": [{"message": "no moon"}], "result": None},
        {"errors": ["no moon"]},
        {"type": "error", "message": "no moon"},
        {"Response": {"Error": {"Code": "InternalError", "Message": "no moon"}}},
        {"header": {"code": 10013, "message": "no moon"}},
        [{"error": {"message": "no moon"}}],
    ],
)
def test_an_error_inside_a_200(body):
    for sent in (json.dumps(body).encode(), sse(body) + b"data: [DONE]\n\n"):
        with pytest.raises(BackendErrorResponse) as raised:
            reply_bytes([sent])
        assert error_body.read(raised.value.body).message == "no moon"


def test_keep_alives_sent_as_data():
    pings = [b"data: %b\n\n" % each for each in (b"ping", b"[KEEPALIVE]", b"null", b"1712", b'""', b"{}")]
    healthy = sse(
        {"base_resp": {"status_code": 0, "status_msg": "success"}, "type": "ping", "message": "alive"}
    )
    assert summary(reply(Says("a", *pings, healthy, "b"), True)) == ["ab"]
    with pytest.raises(BackendErrorResponse):
        reply(Says("a", b"data: Internal Server Error\n\n"), True)


def escaped(delta):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode()


def test_a_surrogate_pair_split_over_two_chunks():
    halves = ["a\ud83d", "\ude42\ud83d", "\ude42 \\ud83d", "\ud83d", "b\ud83d"]
    steps = [escaped({"reasoning": half, "reasoning_content": half}) for half in halves]
    steps += [each for half in halves for each in (escaped({"content": half}), b": ping\n\n")]
    steps += [escaped(call("forecast", half)) for half in ('{"city":"\ud83d', '\ude42"}')]
    body, text = b"".join(Says(*steps).events()), "a🙂🙂 \\ud83d\ufffdb\ufffd"
    for pieces in ([body], [bytes([byte]) for byte in body]):
        assert summary(message_in(reply_bytes(pieces, stream=True))) == [
            (text,),
            text,
            ("forecast", {"city": "🙂"}),
        ]


COUNTS = {"prompt_tokens": 50, "completion_tokens": 5}


@pytest.mark.parametrize(
    "told",
    [
        [{"usage": COUNTS | {"cached_tokens": 40}}],
        [{"usage": COUNTS | {"num_cached_tokens": 40}}],
        [{"usage": COUNTS | {"cache_read_input_tokens": 40}}],
        [{"usage": {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 40}}],
        [{"timings": {"cache_n": 40, "prompt_n": 10, "predicted_n": 5}}],
        [{"choices": [{"delta": {}, "usage": COUNTS | {"cached_tokens": 40}}]}],
        [{"usage": {"prompt_tokens": 50, "cached_tokens": 40}}, {"usage": COUNTS | {"prompt_tokens": 0}}],
    ],
)
def test_usage_in_other_places(told):
    usage = reply(Says("a", *map(sse, told), usage=None), True)["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"], usage["output_tokens"]) == (10, 40, 5)


@both_ways
def test_thinking_tokens(stream):
    says = Says("a", usage=USAGE | {"completion_tokens_details": {"reasoning_tokens": 3}})
    assert reply(says, stream)["usage"]["output_tokens_details"] == {"thinking_tokens": 3}


@both_ways
@pytest.mark.parametrize(
    ("cap", "says", "blocks", "reason"),
    [
        (0, Says("Hi", usage=SILENT), [], "max_tokens"),
        (1, Says("Hi", " there, how are you?"), ["Hi"], "max_tokens"),
        (1, Says(call("forecast", "{}"), finish="tool_calls"), [], "max_tokens"),
        (1, Says("Congratulations", usage=SILENT), ["Congratulations"], "end_turn"),
    ],
)
def test_the_clients_cap_holds_when_the_back_end_got_a_higher_one(cap, says, blocks, reason, stream):
    request = parse(max_tokens=cap, stream=stream, cache_control={"type": "ephemeral"})
    message = message_in(answered(request, prompt_for(request, max_tokens=16), says.events()))
    assert (summary(message), message["stop_reason"], message["usage"]["output_tokens"]) == (
        blocks,
        reason,
        cap,
    )


@both_ways
def test_omitted_thinking_is_not_shown_and_goes_back(stream):
    omitted = {"thinking": {"type": "adaptive", "display": "omitted"}, "tools": [tool()]}
    detail = {"type": "reasoning.text", "text": "Hm", "signature": "s"}
    says = Says({"reasoning_details": [detail]}, call("forecast", "{}"))
    for kind, field, back in (
        ("deepseek", "reasoning_content", "Hm"),
        ("openrouter", "reasoning_details", [detail]),
    ):
        message = reply(says, stream, kind, **omitted)
        assert summary(message) == [("",), ("forecast", {})]
        turns = [user("Go"), assistant(*message["content"])]
        assert translated(kind, messages=turns, **omitted)["messages"][1][field] == back


@pytest.mark.parametrize(
    ("text", "blocks"),
    [
        ("Greet.\n</think>\n\nHi </think>", [("Greet.\n",), "Hi </think>"]),
        ("Greet.</think>Hi", [("Greet.",), "Hi"]),
        ("</think>\nHi", ["Hi"]),
        ("No tag.", None),
        ("Close it with </think> or so.", None),
        ("Use `</think>`", None),
        ("```\n</think>\n```", None),
        ("Like so:\n<think>\na\n</think>\nb", None),
    ],
)
def test_reasoning_with_only_a_closing_tag(text, blocks):
    assert summary(reply(Says(text), False)) == (blocks or [text])
    request = parse(stream=True)
    prompt = prompt_for(request, backend={"profile": {"unopened_thinking": True}})
    assert summary(message_in(answered(request, prompt, Says(*text).events()))) == (blocks or [text])


@both_ways
def test_chat_clients_get_reasoning_apart_from_the_answer(stream):
    got = chat_reply(Says("<think>Hm</th", "ink>\nHi"), stream)
    assert (got.thought, got.text) == ("Hm", "Hi")
