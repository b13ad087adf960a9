"""Whatever a client or a back end sends, the parsers answer with a result or a named error."""

import copy
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import jsontext
from gateway.apis import APIS
from gateway.apis.refusals import error_body
from gateway.apis.refusals.diagnosis import RefusalContext, diagnose
from gateway.config.kinds import PROFILES
from gateway.errors import BackendErrorResponse, BackendFailed, InvalidRequest
from gateway.relay.rules.base import UnusableAnswer
from tests.support.backend import USAGE, call, sse
from tests.support.translation import (
    CITY,
    PICTURE,
    answered,
    assistant,
    encoded,
    load,
    message_in,
    parse,
    prompt_for,
    result,
    tool,
    tool_use,
    user,
)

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
REFUSAL = {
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


def prepared(api, body, kind):
    request = load(json.dumps(body).encode(), api)
    APIS[api].inbound.conversation_start(request)
    prompt = prompt_for(request, kind, {"mask": True})
    payload = prompt.payload()
    assert isinstance(json.loads(payload)["messages"], list) and prompt.tokens() > 0
    assert b"ana@example.org" not in payload
    return request, prompt


def check_whole(request, sent):
    if request.api == "messages":
        message_in(sent)
    elif request.stream:
        assert b'"finish_reason":"' in sent and sent.endswith(b"data: [DONE]\n\n")
    else:
        assert json.loads(sent)["choices"][0]["finish_reason"]


kinds = st.sampled_from([kind for kind, profile in PROFILES.items() if "api" not in profile])
each_api = pytest.mark.parametrize(("api", "sample"), [("messages", MESSAGES), ("chat", CHAT)])
ANSWER_FAULTS = (BackendFailed, BackendErrorResponse, UnusableAnswer)


@each_api
def test_damaged_requests(api, sample):
    served = Counter()

    @settings(max_examples=300)
    @given(kinds, damaged(sample))
    def check(kind, body):
        try:
            request, prompt = prepared(api, body, kind)
            check_whole(request, answered(request, prompt, map(sse, CHUNKS)))
            served[True] += 1
        except (InvalidRequest, UnusableAnswer):
            assert body != sample
            served[False] += 1

    check()
    assert served[True] > 60 and served[False] > 20


@each_api
def test_damaged_answers(api, sample):
    served = Counter()
    events = damaged(CHUNKS).map(
        lambda chunks: [b"data: %b\n\n" % json.dumps(each).encode() for each in chunks]
    )
    whole = damaged(WHOLE).map(lambda answer: [json.dumps(answer).encode()])
    noise = st.lists(
        st.sampled_from([b"data:", b"\n", b"\r", b"{", b"\xff", b"[DONE]", b"error:", b"\xef"])
        | st.binary(max_size=3)
    )

    @settings(max_examples=300)
    @given(kinds, st.booleans(), events | whole | noise)
    def check(kind, stream, pieces):
        request, prompt = prepared(api, sample | {"stream": stream}, kind)
        try:
            check_whole(request, answered(request, prompt, pieces))
            served[True] += 1
        except ANSWER_FAULTS:
            served[False] += 1

    check()
    assert served[True] > 40 and served[False] > 40


@settings(max_examples=200)
@given(damaged(REFUSAL).map(lambda body: json.dumps(body).encode()) | st.binary(), damaged(CHAT))
def test_damaged_refusals(body, sent):
    words = error_body.read(body)
    assert isinstance(error_body.scrubbed(words.message, ["x"]), str)
    assert words.status is None or 400 <= words.status < 600
    context = RefusalContext(encoded(parse()).options.backend, [], None, 5, lambda: 3)
    sent = jsontext.decode(json.dumps(sent).encode(), jsontext.ANY)
    assert diagnose(BackendErrorResponse(body, 400), sent, context).error.status in (400, 502)


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "u", "d83d", "a", '"'])).map("".join))
def test_half_a_surrogate_pair_becomes_the_replacement_character(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert jsontext.decode(json.dumps(text).encode(), jsontext.ANY) == expected
