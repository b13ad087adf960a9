"""What clients get of a Messages back end's answer."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.apis import APIS
from gateway.conversation.events import BlockStart, End
from gateway.conversation.usage import Usage
from gateway.errors import BackendFailed
from tests.apis.test_fuzz import ANSWER_FAULTS, damaged
from tests.apis.test_messages_requests import accepted, prepare, sent
from tests.support.anthropic_backend import COUNTS, Replies, block_events, event, signed
from tests.support.server import HELLO
from tests.support.translation import answered, assistant, parse, text, tool, tool_use, user

ADDRESS = "ana.lima@correio.com.br"
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
CITATION = {"type": "web_search_result_location", "url": "https://a.example", "cited_text": "six"}
RICH = Replies(
    signed("Look it up."),
    signed(""),
    {"type": "redacted_thinking", "data": "AAAA"},
    SEARCH,
    FOUND,
    "High tide ",
    text("is at six") | {"citations": [CITATION]},
    {"type": "hologram", "frames": [1.5]},
    tool_use("toolu_1", city="Oslo") | {"caller": {"type": "direct"}},
    tool_use("toolu_2"),
    stop="pause_turn",
    stop_details={"why": "time"},
    usage=COUNTS
    | {
        "cache_creation_input_tokens": 8,
        "cache_creation": {"ephemeral_1h_input_tokens": 3},
        "service_tier": "standard",
    }
    | {"server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 2}},
)
each_way = pytest.mark.parametrize("stream", [False, True])


def received(pieces, api="messages", **fields):
    prompt = prepare(api, **fields)
    prompt.payload()
    body = json.dumps(
        {"messages": HELLO} | {name: fields[name] for name in fields.keys() - {"backend", "kind"}}
    )
    return answered(
        APIS[api].inbound.parse(body.encode(), {}), prompt, pieces(prompt) if callable(pieces) else pieces
    )


def events_in(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]


def folded(reply):
    """The message, as a client puts it together."""
    if reply.startswith(b"{"):
        return json.loads(reply)
    start, *events = events_in(reply)
    message, arguments = start["message"], ""
    for each in events:
        if each["type"] == "content_block_start":
            assert each["index"] == len(message["content"])
            message["content"].append(block := each["content_block"])
        elif each["type"] == "content_block_delta":
            assert each["index"] == len(message["content"]) - 1
            delta = each["delta"]
            arguments += delta.get("partial_json", "")
            block |= {
                name: block[name] + delta[name] for name in ("text", "thinking", "signature") if name in delta
            }
            block |= {"citations": [*block["citations"], delta["citation"]]} if "citation" in delta else {}
        elif each["type"] == "content_block_stop" and arguments:
            block["input"], arguments = json.loads(arguments), ""
        elif each["type"] == "message_delta":
            message |= each["delta"] | {"usage": message["usage"] | each["usage"]}
    return message


@settings(max_examples=40)
@given(st.booleans(), st.booleans(), st.integers(1, 400))
def test_nothing_of_an_answer_is_lost_however_it_arrives(arrives_streamed, stream, size):
    whole = b"".join(RICH.pieces(arrives_streamed))
    pieces = [whole[at : at + size] for at in range(0, len(whole), size)]
    assert folded(received(pieces, stream=stream, tools=[tool()])) == RICH.whole() | {
        "id": "msg_0",
        "model": "m",
    }


def test_events_deltas_and_fields_that_we_do_not_know_keep_their_places():
    def with_novelties(index, block):
        start, *deltas, stop = block_events(index, block)
        novel = {
            "type": "content_block_delta",
            "index": index,
            "delta": {"type": "glow_delta", "glow": index},
        }
        return [start | {"lane": 1}, *deltas, novel, stop | {"took": 2}]

    middle = [
        *with_novelties(0, text("Hi")),
        *with_novelties(1, tool_use("toolu_1", a=1)),
        *with_novelties(2, signed("Hm")),
    ]
    middle.insert(2, {"type": "weather", "is": "fine"})
    start, _, delta, _ = Replies(stop="tool_use").pieces(True)
    stop = {"type": "message_stop", "metrics": {"ms": 3}}
    got = events_in(received([start, *map(event, middle), delta, event(stop)], stream=True, tools=[tool()]))
    middle[-3:-1] = middle[-2], middle[-3]  # a signature ends its block
    joined = [each for each in middle if each.get("delta", {}).get("partial_json") != "}"]
    assert [each for each in got[1:-2] if each.get("delta", {}).get("partial_json") != "}"] == joined
    assert got[-1] == stop


def test_a_delta_that_we_do_not_know_cannot_break_a_whole_reply():
    start, _, *rest = Replies(tool_use("toolu_1", a=1)).pieces(True)
    odd = {"type": "content_block_delta", "index": 0, "delta": {"type": "new_delta", "partial_json": '"'}}
    assert folded(received([start, rest[0], event(odd), *rest[1:]]))["content"] == [tool_use("toolu_1", a=1)]


def test_llamacpp_ends_all_its_blocks_last():
    thought = {"type": "thinking", "thinking": "Hm", "signature": ""}
    blocks = [thought, text("Hi"), tool_use("a", city="Oslo"), tool_use("b", city="Rome")]
    events = [each for at, block in enumerate(blocks) for each in block_events(at, block)]
    events.sort(key=lambda each: each["type"] == "content_block_stop" or "signature" in each.get("delta", ()))
    start, _, *end = Replies().pieces(True)
    content = folded(
        received([start, *map(event, events), *end], kind="llamacpp", stream=True, tools=[tool()])
    )["content"]
    assert content[1:] == blocks[1:] and content[0]["signature"]
    again = [*HELLO, assistant(content[0], "Hi"), user("More")]
    assert sent(kind="llamacpp", messages=again)["messages"][1]["content"][0] == thought


@each_way
@pytest.mark.parametrize("thought", ["Write to {}.", "Is it bo.silva@correio.com.br?", "Plain."])
def test_masking_keeps_thinking_signed(stream, thought):
    def model(prompt):
        placeholder = json.loads(prompt.payload())["messages"][0]["content"]
        written.append(signed(thought.format(placeholder)))
        cited = text(placeholder) | {"citations": [CITATION | {"cited_text": placeholder}]}
        return Replies(written[0], SEARCH | {"input": {"query": placeholder}}, FOUND, cited).pieces(stream)

    written, turns = [], [{"role": "user", "content": ADDRESS}]
    reply = received(model, backend={"mask": True}, messages=turns, stream=stream)
    content = folded(reply)["content"]
    assert b"EMAIL_" not in reply and content[0]["thinking"] == thought.format(ADDRESS)
    assert (content[0] == written[0]) == (thought == "Plain.")
    body = accepted(backend={"mask": True}, messages=[*turns, assistant(*content), user("Go on")])
    assert body["messages"][1]["content"][0] == written[0] and ADDRESS not in json.dumps(body)


@each_way
def test_a_stop_sequence_is_matched_on_restored_text(stream):
    def model(prompt):
        return Replies(f"To {json.loads(prompt.payload())['messages'][0]['content']} now").pieces(True)

    fields = {"messages": [{"role": "user", "content": ADDRESS}], "stop_sequences": ["@"], "stream": stream}
    message = folded(received(model, backend={"mask": True}, **fields))
    assert (message["content"], message["stop_sequence"]) == ([text("To ana.lima")], "@")


def test_a_chat_client_gets_what_its_api_can_hold():
    reply = json.loads(received(RICH.pieces(False), "chat"))
    message = reply["choices"][0]["message"]
    assert (message["content"], message["reasoning_content"]) == ("High tide is at six", "Look it up.")
    assert [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]] == [
        {"city": "Oslo"},
        {},
    ]
    assert reply["usage"]["prompt_tokens_details"] == {"cached_tokens": 70, "cache_write_tokens": 8}


def test_a_client_that_sends_functions_gets_one_function_call():
    choice = json.loads(received(RICH.pieces(False), "chat", functions=[{"name": "forecast"}]))["choices"][0]
    assert json.loads(choice["message"]["function_call"]["arguments"]) == {"city": "Oslo"}
    assert "tool_calls" not in choice["message"]


@each_way
def test_usage_is_what_the_provider_bills(stream):
    compacted = RICH.usage | {
        "iterations": [{"type": "compaction", "input_tokens": 500, "output_tokens": 50}]
    }
    pieces = Replies("Hi", usage=compacted).pieces(stream)
    prompt = prepare()
    decoder = prompt.api.decoder(prompt.sent)
    decoder.feed(b"".join(pieces))
    decoder.finish(was_cut=False)
    assert decoder.usage == Usage(530, 70, 8, 3, 59, searches=1)
    assert folded(received(pieces, stream=stream))["usage"] == compacted


def test_the_gateways_own_searches_are_streamed_as_anthropics_are():
    writer = APIS["messages"].inbound.writer(parse(stream=True), "0", "m")
    events = events_in(writer.write([BlockStart(SEARCH)]))
    assert [each.get("content_block") or each.get("delta") for each in events] == [
        SEARCH | {"input": {}},
        {"type": "input_json_delta", "partial_json": '{"query":"tides"}'},
        None,
    ]
    writer.write([End("end_turn")])
    usage = events_in(writer.finish(Usage(searches=2)))[0]["usage"]
    assert usage["server_tool_use"] == {"web_search_requests": 2, "web_fetch_requests": 0}


@pytest.mark.parametrize(
    "pieces", [Replies("Hi", end="close").pieces(True), [b"<html>"], [b'{"choices": []}']]
)
def test_a_broken_answer_is_not_taken_for_a_whole_one(pieces):
    with pytest.raises(BackendFailed):
        received(pieces)


@settings(max_examples=150)
@given(st.sampled_from(["messages", "chat"]), st.booleans(), damaged(events_in(b"".join(RICH.pieces(True)))))
def test_a_damaged_answer_is_passed_on_or_refused_by_name(api, stream, events):
    try:
        reply = received([b"data: %b\n\n" % json.dumps(each).encode() for each in events], api, stream=stream)
    except ANSWER_FAULTS:
        return
    assert events_in(reply) if stream else json.loads(reply)
