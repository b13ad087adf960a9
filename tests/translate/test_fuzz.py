"""Whatever a client or a back end sends, the parsers answer with a result or a named error."""

import contextlib
import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import jsontext
from gateway.backends import complaints, overflow, unsupported
from gateway.config.schema import PROFILES
from gateway.errors import BackendComplaint, GatewayError
from gateway.privacy import Masker
from gateway.translate.chat.layout import LAYOUT
from gateway.translate.estimate import count_prompt
from gateway.translate.terms import AskAgain, ReplyTerms
from gateway.web.schemas import load_chat, load_messages
from tests.support.backend import USAGE, call, sse
from tests.support.translation import CITY, PICTURE, assistant, parse, plan_for, result, tool, tool_use, user

MASKER = Masker(b"secret")
DOCUMENT = {"type": "document", "title": "T", "source": {"type": "content", "content": [PICTURE]}}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "gw1.e30="}
MESSAGES = {
    "model": "m",
    "max_tokens": 5,
    "stream": True,
    "system": [{"type": "text", "text": "ana@example.org"}],
    "messages": [
        user("Go", DOCUMENT),
        assistant(THOUGHT, tool_use(city="Oslo")),
        user(result(content=[PICTURE])),
        assistant("So"),
    ],
    "tools": [tool(strict=True, eager_input_streaming=True), {"type": "bash_20250124", "name": "bash"}],
    "tool_choice": {"type": "auto", "name": "forecast", "disable_parallel_tool_use": False},
    "thinking": {"type": "adaptive"},
    "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": CITY}},
    "stop_sequences": ["END"],
    "temperature": 0.5,
    "top_k": 4,
}
CHAT = {
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "ana@example.org"},
                {"image_url": {"url": "data:image/png;base64,AA"}},
            ],
        },
        {"role": "assistant", **call("forecast", "{}")},
        {"role": "user", "content": [{"type": "file", "file": {"filename": "a", "file_data": "data:,AA"}}]},
    ],
    "stream": True,
    "stream_options": {"include_usage": True},
    "n": 1,
    "max_tokens": 5,
    "temperature": 0.5,
    "reasoning_effort": "low",
    "response_format": {"type": "json_object"},
}
DELTA = {
    "content": "a",
    "reasoning_details": [{"type": "reasoning.text", "text": "b"}],
    **call("forecast", "{}", extra_content={}),
}
CHUNKS = [
    {"choices": [{"index": 0, "delta": DELTA, "finish_reason": None}]},
    {
        "choices": [
            {
                "index": 0,
                "delta": {"function_call": {"name": "f", "arguments": ""}},
                "finish_reason": "stop",
                "stop_reason": 1,
            }
        ]
    },
    {"choices": [], "usage": USAGE | {"prompt_tokens_details": {"cached_tokens": 1}}},
]
WHOLE = {"choices": [{"index": 0, "message": DELTA, "finish_reason": "stop"}], "usage": USAGE}
COMPLAINT = {
    "error": {
        "message": "temperature is not supported; maximum context length is 9",
        "code": 400,
        "param": "x",
        "n_ctx": 9,
    }
}

SCALARS = [None, True, 0, -1, 10**400, 1.5, 1e308, "", "\ud83d", "\0"]
KEYWORDS = ["any", "tool", "system", "assistant", "tool_use", "tool_result", "image", "url"]
LISTS = [[], [None], [[]], [{}], ["x"], [{"type": "x"}]]
OBJECTS = [{}, {"type": "text"}, {"type": "object", "properties": 1, "required": [{}]}]
ODD = st.sampled_from(SCALARS + KEYWORDS + LISTS + OBJECTS)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, sample):
    """The sample, with a few values anywhere in it replaced or removed."""
    sample = json.loads(json.dumps(sample))
    for _ in range(draw(st.integers(0, 3))):
        if found := list(places(sample)):
            holder, key = found[draw(st.integers(0, len(found) - 1))]
            holder[key] = copy.deepcopy(draw(ODD))
            if draw(st.integers(0, 5)) == 0:
                del holder[key]
    return sample


def relay(load, body, kind, pieces):
    with contextlib.suppress(GatewayError, BackendComplaint, AskAgain):
        request = load(json.dumps(body).encode())
        request.conversation()
        request.own_answer("0", "m")
        plan = plan_for(request, kind)
        masking = MASKER.begin("acme")
        assert isinstance(json.loads(jsontext.encode(masking.mask(plan.body, LAYOUT)))["messages"], list)
        reader = request.reader(plan, ReplyTerms("0", "m", lambda: count_prompt(plan.body), masking.restorer))
        for piece in pieces:
            reader.feed(piece)
            reader.take()
        assert reader.finish()
        assert reader.usage.input_tokens >= 0


kinds = st.sampled_from(list(PROFILES))
dialects = st.sampled_from([(load_messages, MESSAGES), (load_chat, CHAT)])


@settings(max_examples=600)
@given(dialects, kinds, st.data())
def test_damaged_requests(dialect, kind, data):
    load, sample = dialect
    relay(load, data.draw(damaged(sample)), kind, map(sse, CHUNKS))


@settings(max_examples=600)
@given(dialects, kinds, st.booleans(), st.data())
def test_damaged_answers(dialect, kind, stream, data):
    load, sample = dialect
    events = damaged(CHUNKS).map(
        lambda chunks: [b"data: %b\n\n" % json.dumps(each).encode() for each in chunks]
    )
    whole = damaged(WHOLE).map(lambda answer: [json.dumps(answer).encode()])
    noise = st.lists(
        st.sampled_from([b"data:", b"\n", b"\r", b"{", b"\xff", b"[DONE]", b"error:", b"\xef"])
        | st.binary(max_size=3)
    )
    relay(load, sample | {"stream": stream}, kind, data.draw(events | whole | noise))


@settings(max_examples=200)
@given(damaged(COMPLAINT).map(lambda body: json.dumps(body).encode()) | st.binary(), damaged(CHAT))
def test_damaged_complaints(body, sent):
    words = complaints.read(body)
    assert isinstance(complaints.scrubbed(words.message, ["x"]), str)
    assert words.status is None or 400 <= words.status < 600
    overflow.examine(words, 5, None, lambda: 3, is_refusal=True)
    unsupported.examine(
        words, jsontext.decode(json.dumps(sent).encode(), jsontext.ANY), plan_for(parse()).terms.backend
    )


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "u", "d83d", "a", '"'])).map("".join))
def test_half_a_surrogate_pair_becomes_the_replacement_character(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert jsontext.decode(json.dumps(text).encode(), jsontext.ANY) == expected
