import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import BackendErrorResponse, BackendFailed
from gateway.relay.rules.base import UnusableAnswer
from tests.support.backend import Says, call, chunk, sse
from tests.support.translation import (
    assistant,
    message_in,
    reply,
    reply_bytes,
    summary,
    tool,
    translated,
    user,
)

OSLO, LIMA = ("forecast", {"city": "Oslo"}), ("forecast", {"city": "Lima"})
both_ways = pytest.mark.parametrize("stream", [False, True])


def malformed(text):
    return "forecast", {"_malformed_arguments": text}


@both_ways
@pytest.mark.parametrize(
    ("steps", "blocks"),
    [
        ([{"reasoning": "a", "reasoning_content": "a"}, "b"], [("a",), "b"]),
        ([{"reasoning_details": [{"type": "reasoning.text", "text": "a"}]}, "b"], [("a",), "b"]),
        ([{"content": [{"type": "thinking", "thinking": [{"text": "a"}]}, {"text": "b"}]}], [("a",), "b"]),
        (["\n<th", "ink>a<", "b</think", ">\n\n", "c<think>"], [("a<b",), "c<think>"]),
        (["<think>\n\n</think>\n\nb"], ["b"]),
        (["<think>never closed</th"], [("never closed</th",)]),
        ([" <thin", "g>"], [" <thing>"]),
        (["\n\n", call("forecast", '{"city":"Oslo"}')], [OSLO]),
        ([call("forecast", '{"ci'), "Wait.", call(None, 'ty":"Oslo"}', id=None)], ["Wait.", OSLO]),
        ([call("forecast", " ")], [("forecast", {})]),
        ([call("forecast", "[1]")], [malformed("[1]")]),
        ([call("forecast", '{"a":NaN}')], [malformed('{"a":NaN}')]),
        ([call("forecast", '{"a":1}{"a":2}')], [malformed('{"a":1}{"a":2}')]),
        ([call("forecast", '{"a":"\\ud83d"}')], [("forecast", {"a": "\ufffd"})]),
    ],
)
def test_blocks(steps, blocks, stream):
    assert summary(reply(Says(*steps), stream, tools=[tool()])) == blocks


@pytest.mark.parametrize(
    "steps",
    [
        [call("forecast", '{"city":"Oslo"}', None, None), call("forecast", '{"city":"Lima"}', None, None)],
        [call("forecast", '{"city":"Oslo"}', 0, "x"), call("forecast", '{"city":"Lima"}', 1, "x")],
        [call("forecast", "", 0, "x"), call("forecast", "", 0, "y")]
        + [call(None, f'{{"city":"{city}"}}', 0, id) for city, id in (("Oslo", "x"), ("Lima", "y"))],
        [
            call("fore", None),
            call("cast", '{"city":'),
            call(None, '"Oslo"}', 0, "new"),
            call("forecast", '{"city":"Lima"}', 1),
        ],
        [
            call(*fragment, None, None)
            for city in ("Oslo", "Lima")
            for fragment in (("forecast", None), (None, f'{{"city":"{city}"}}'))
        ],
        [call("forecast", {"city": "Oslo"}), call("forecast", {"city": "Lima"}, 1)],
    ],
)
def test_calls_are_told_apart_whatever_their_indexes_and_ids(steps):
    message = reply(Says(*steps), True, tools=[tool()])
    assert summary(message) == [OSLO, LIMA]
    assert len({block["id"] for block in message["content"]}) == 2


def test_a_call_without_arguments_is_not_the_start_of_the_next_ones_name():
    steps = [
        call("a", "", None, None),
        call("b", '{"c":"\\', None, None),
        call("b", '"}"}', None, None),
        call("b", "", None, None),
    ]
    assert summary(reply(Says(*steps), True)) == [("a", {}), ("b", {"c": '"}'})]


def test_a_whole_reply_that_also_has_an_empty_delta():
    assert summary(reply(Says("Paris", delta={"content": ""}), False)) == ["Paris"]


@both_ways
def test_numbers_of_any_size_reach_the_client(stream):
    arguments = f'{{"z":1e400,"a":{"7" * 5000},"b":0.10000000000000000001}}'
    says = Says(call("forecast", arguments))
    sent = reply_bytes(says.events() if stream else [json.dumps(says.whole()).encode()], stream=stream)
    assert arguments.encode() in sent.replace(b'\\"', b'"')


@both_ways
def test_a_cut_off_call_cannot_run_even_if_blank(stream):
    message = reply(Says(call("forecast", ""), call("forecast", "", 1), finish="length"), stream)
    assert (summary(message), message["stop_reason"]) == ([("forecast", {}), malformed("")], "max_tokens")


@both_ways
@pytest.mark.parametrize(
    ("says", "reason"),
    [
        (Says("a", finish="content_filter"), "refusal"),
        (Says("a", finish="content_filter: PROHIBITED_CONTENT"), "refusal"),
        (Says("a", finish="model_context_window_exceeded"), "max_tokens"),
        (Says({"refusal": "No."}), "refusal"),
        (Says("a", finish="tool_calls"), "end_turn"),
        (Says("a", finish="eos"), "end_turn"),
        (Says("a", finish=None), "end_turn"),
        (Says("a", finish="LENGTH"), "max_tokens"),
        (Says("a END", call("forecast", "{}"), finish="length"), "stop_sequence"),
    ],
)
def test_stop_reasons(says, reason, stream):
    assert reply(says, stream, stop_sequences=["END"])["stop_reason"] == reason


@both_ways
def test_stop_sequences_match_answer_text_only_and_the_first_to_complete_wins(stream):
    says = Says({"reasoning": "b"}, "xa", "bc", call("forecast", "{}"))
    message = reply(says, stream, stop_sequences=["abc", "b"])
    assert (summary(message), message["stop_sequence"]) == ([("b",), "xa"], "b")


@both_ways
def test_a_match_that_the_back_end_reports(stream):
    assert (
        reply(Says("a", stop_reason="END"), stream, "vllm", stop_sequences=["END"])["stop_sequence"] == "END"
    )
    assert (
        reply(Says("a", matched_stop=2), stream, "sglang", stop_sequences=["END"])["stop_reason"]
        == "end_turn"
    )
    for thought in ({"reasoning": "The"}, "<think>The"):
        with pytest.raises(UnusableAnswer):
            reply(Says(thought, stop_reason="END"), stream, "vllm", stop_sequences=["END"])


@both_ways
def test_a_repeated_prefill_is_dropped(stream):
    turns = [user("Count"), assistant("1, 2")]
    assert summary(reply(Says("1,", " 2, 3"), stream, "mistral", messages=turns)) == [", 3"]
    assert summary(reply(Says("1,", " 5"), stream, "mistral", messages=turns)) == ["1, 5"]


@both_ways
@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 50, "completion_tokens": 5, "prompt_cache_hit_tokens": 30}, (20, 30, 5)),
        (
            {"prompt_tokens": 50, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}},
            (0, 50, 5),
        ),
        ({"prompt_tokens": 50, "completion_tokens": 5, "prompt_tokens_details": None}, (50, 0, 5)),
        (
            {
                "prompt_tokens": 50,
                "completion_tokens": 9,
                "total_tokens": 59,
                "completion_tokens_details": {"reasoning_tokens": 4},
            },
            (50, 0, 9),
        ),
        (
            {
                "prompt_tokens": 50,
                "completion_tokens": 5,
                "total_tokens": 59,
                "completion_tokens_details": {"reasoning_tokens": 4},
            },
            (50, 0, 9),
        ),
        ({"prompt_tokens": -1, "completion_tokens": 1e30}, (11, 0, 2**31 - 1)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, (11, 0, 1)),
        (None, (11, 0, 1)),
    ],
)
def test_usage(usage, counts, stream):
    got = reply(Says("Hi", usage=usage), stream)["usage"]
    assert (got["input_tokens"], got["cache_read_input_tokens"], got["output_tokens"]) == counts


def test_groqs_usage():
    counted = sse({"choices": [], "x_groq": {"usage": {"prompt_tokens": 3, "completion_tokens": 2}}})
    assert reply(Says("a", counted, usage=None), True)["usage"]["output_tokens"] == 2


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (chunk({"content": "a"}), BackendFailed),
        (b"", BackendFailed),
        (chunk({"content": "a"}, finish_reason="stop") + chunk({"content": "b"}), BackendFailed),
        (chunk({}, finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"), BackendErrorResponse),
        (b"<html>Welcome</html>", BackendFailed),
        (b"data: {broken\n\ndata: [DONE]\n\n", BackendFailed),
        (chunk({"content": 5}) + b"data: [DONE]\n\n", BackendFailed),
        (chunk({}, finish_reason="insufficient_system_resource"), BackendErrorResponse),
        (chunk(call(None, "{}"), finish_reason="tool_calls"), UnusableAnswer),
        (b'{"choices": []}', BackendErrorResponse),
        (b'{"choices": [{"finish_reason": "stop"}]}', BackendErrorResponse),
        (b'{"choices": [{"message": {"content": "a"', BackendFailed),
        (b'{"error": "busy"}', BackendErrorResponse),
        (sse({"object": "error", "message": "x"}) + b"data: [DONE]\n\n", BackendErrorResponse),
        (sse({"choices": [], "x_groq": {"error": "over capacity"}}), BackendErrorResponse),
        (b'event: error\ndata: {"message": "x"}\n\ndata: [DONE]\n\n', BackendErrorResponse),
        (b'error: {"message": "x"}\n\ndata: [DONE]\n\n', BackendErrorResponse),
        (chunk({}, finish_reason="stop") + sse({"error": {"message": "x"}}), BackendErrorResponse),
    ],
)
def test_a_broken_answer_never_looks_finished(body, error):
    with pytest.raises(error):
        reply_bytes([body], stream=True)


def test_plain_json_for_a_stream_request_is_one_chunk():
    body = json.dumps(Says("a", call("forecast", '{"city":"Oslo"}')).whole()).encode()
    assert summary(message_in(reply_bytes([body[:9], body[9:]], stream=True))) == ["a", OSLO]


def test_eager_arguments_go_out_as_they_come_and_others_wait():
    steps = [
        call("forecast", '{"city":'),
        call(None, '"Oslo"}'),
        "\n",
        call("forecast", '{"city":', 1, "b"),
        call(None, '"Lima"}', 1, "b"),
    ]
    for eager, deltas in ((True, 4), (False, 2)):
        sent = reply_bytes(Says(*steps).events(), stream=True, tools=[tool(eager_input_streaming=eager)])
        assert summary(message_in(sent)) == [OSLO, LIMA]
        assert sent.count(b"input_json_delta") == deltas


def test_interleaved_eager_calls_and_text_keep_one_block_open():
    steps = [
        call("forecast", '{"city":'),
        call("forecast", '{"city":"Lima"}', 1),
        "So.",
        call(None, '"Oslo"}'),
    ]
    assert summary(reply(Says(*steps), True, tools=[tool(eager_input_streaming=True)])) == [OSLO, LIMA, "So."]


@both_ways
@pytest.mark.parametrize(
    "says",
    [
        Says("No."),
        Says("No", finish="length"),
        Says(call("other", "{}")),
        Says(call("forecast", "")),
        Says(call("forecast", "{}")),
    ],
)
def test_a_forced_call_is_verified(says, stream):
    with pytest.raises(UnusableAnswer):
        reply(says, stream, tools=[tool(), tool("other")], tool_choice={"type": "tool", "name": "forecast"})


@both_ways
def test_an_emulated_call(stream):
    any_tool = {"tools": [tool("other"), tool()], "tool_choice": {"type": "any"}}
    answer = '<think>Hm</think>{"call": {"name": "forecast", "arguments": {"city": "Oslo"}}}'
    message = reply(Says(answer), stream, "ollama", **any_tool)
    assert (summary(message), message["stop_reason"]) == ([("Hm",), OSLO], "tool_use")
    for wrong in (
        "Sunny.",
        '{"call": {"name": "forecast", "arguments": {}}}',
        '{"call": {"name": "x", "arguments": {}}}',
    ):
        with pytest.raises(UnusableAnswer, match="did not make the tool call"):
            reply(Says(wrong), stream, "ollama", **any_tool)


@both_ways
def test_opaque_state_returns_only_to_its_own_kind_of_back_end(stream):
    extra = {"google": {"thought_signature": "opaque"}}
    blocks = reply(Says("So.", call("forecast", "{}", extra_content=extra)), stream, "gemini")["content"]
    turns = [user("Go"), assistant(*blocks)]
    assert translated("gemini", messages=turns)["messages"][1]["tool_calls"][0]["extra_content"] == extra
    assert "opaque" not in json.dumps(translated("openrouter", messages=turns))


def test_reasoning_details_go_back_whole():
    kind = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "zz"}
    steps = [
        {"reasoning_details": [kind | part]} for part in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    blocks = reply(
        Says(*steps, "So.", call("forecast", "{}"), {"reasoning_details": [sealed]}), True, "openrouter"
    )["content"]
    back = translated("openrouter", messages=[user("Go"), assistant(*blocks)])["messages"][1]
    assert back["reasoning_details"] == [kind | {"text": "ab", "signature": "s"}, sealed]


words = st.lists(
    st.sampled_from(
        [
            "<think>",
            "</think>",
            "<",
            "th",
            "E",
            "ND",
            " ",
            "\n",
            "\r",
            "\u2028",
            '"',
            "\\",
            "안",
            "🙂",
            "data: ",
        ]
    ),
    max_size=3,
).map("".join)


@st.composite
def answers(draw):
    thoughts = [{"reasoning_content": word} for word in draw(st.lists(words, max_size=3))]
    arguments = st.one_of(words, st.dictionaries(words, words | st.integers(), max_size=2).map(json.dumps))
    # A stream cannot know of a closing tag without an opening one, and blank text is no answer.
    texts = st.lists(words, max_size=6).filter(
        lambda text: "</think>" not in "".join(text).partition("<think>")[0]
    )
    queues = [[*draw(texts), "."]]
    opening = []
    for index, text in enumerate(draw(st.lists(arguments, max_size=3))):
        at = draw(st.integers(0, len(text)))
        opening.append(call("forecast", "", index, f"id{index}"))
        queues.append([call(None, part, index, None) for part in (text[:at], text[at:])])
    mixed = []
    while queues := [queue for queue in queues if queue]:
        mixed.append(draw(st.sampled_from(queues)).pop(0))
    finish = draw(st.sampled_from(["stop", "length", "tool_calls", "content_filter"]))
    return Says(*thoughts, *opening, *mixed, finish=finish, end=draw(st.sampled_from(["done", "close"])))


@settings(max_examples=400)
@given(
    answers(),
    st.sampled_from([[], ["END"], ["ND ", "\n\n", "D"]]),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.data(),
)
def test_any_stream_split_at_any_byte_folds_to_the_unstreamed_reply(says, stops, line_end, data):
    stream = b"\xef\xbb\xbf: hello\n\n" + b"".join(says.events())
    stream = stream.replace(b"\n", line_end)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream) - 1), max_size=8)))
    whole = reply(says, False, stop_sequences=stops)
    for pieces in (
        [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)],
        [bytes([byte]) for byte in stream],
    ):
        folded = message_in(reply_bytes(pieces, stream=True, stop_sequences=stops))
        if folded["stop_sequence"]:  # the back end is hung up on before it reports its usage
            folded["usage"] = whole["usage"]
        assert folded == whole
