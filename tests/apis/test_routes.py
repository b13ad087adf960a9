"""An answer means the same on all nine routes, however it is cut."""

import json
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.responses import response_in
from tests.support.routes import ROUTES, Meaning, request_with_tools
from tests.support.translation import answered, load, message_in, prompt_for

NAMES = ("weather", "time")
words = st.text('ab "\\\n{}é점😀\u2028', max_size=12)
texts = st.just("") | words.map(lambda middle: f"a{middle}z")
calls = st.tuples(st.sampled_from(NAMES), st.dictionaries(st.sampled_from("xy"), words | st.integers(-9, 9)))
meanings = st.builds(Meaning, texts, texts, st.lists(calls, max_size=3).map(tuple), st.booleans())


def in_messages(sent):
    message = message_in(sent)
    blocks, usage = message["content"], message["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (30, 5)
    return Meaning(
        "".join(block.get("thinking", "") for block in blocks),
        "".join(block.get("text", "") for block in blocks),
        tuple((block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"),
        message["stop_reason"] == "max_tokens",
    )


def in_chat(sent):
    payloads = [sent] if sent.startswith(b"{") else [each[6:] for each in sent.split(b"\n\n")[:-2]]
    chunks = [json.loads(payload) for payload in payloads]
    assert chunks[-1]["usage"]["total_tokens"] == 35
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    deltas = [choice.get("message") or choice["delta"] for choice in choices]
    functions = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    return Meaning(
        "".join(delta.get("reasoning_content", "") for delta in deltas),
        "".join(delta.get("content") or "" for delta in deltas),
        tuple((function["name"], json.loads(function["arguments"])) for function in functions),
        choices[-1]["finish_reason"] == "length",
    )


def in_responses(sent):
    response = response_in(sent)
    items = response["output"]
    assert response["usage"]["total_tokens"] == 35
    return Meaning(
        "".join(part["text"] for item in items for part in item.get("summary", ())),
        "".join(part["text"] for item in items for part in item.get("content", ())),
        tuple((item["name"], json.loads(item["arguments"])) for item in items if "call_id" in item),
        response["status"] == "incomplete",
    )


READERS = {"messages": in_messages, "chat": in_chat, "responses": in_responses}


@settings(max_examples=60)
@given(meanings.filter(lambda each: each.text or each.calls), st.booleans(), st.integers())
def test_an_answer_means_the_same_on_every_route(meaning, stream, seed):
    random = Random(seed)

    def cut(whole):
        ends = sorted({len(whole), *random.choices(range(len(whole) + 1), k=len(whole) // 4)})
        return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False) if start < end]

    for client, backend in ROUTES:
        fields = request_with_tools(client, *NAMES) | {
            "stream": stream,
            "stream_options": {"include_usage": True},
        }
        request, script = load(json.dumps(fields).encode(), client), meaning.as_script(backend, cut)
        body = b"".join(script.events()) if stream else json.dumps(script.whole()).encode()
        pieces = cut(body) if random.random() < 0.5 else [body]
        sent = answered(request, prompt_for(request, backend={"api": backend}), pieces)
        assert READERS[client](sent) == meaning, (client, backend)
