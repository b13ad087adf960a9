"""Any client in front of a Responses back end, without a server."""

import json

import pytest

from gateway.conversation import signature
from gateway.errors import BackendErrorResponse, BackendFailed, InvalidRequest
from gateway.relay.output_meter import OutputMeter
from tests.support.backend import sse
from tests.support.responses import (
    USAGE,
    Responds,
    events_in,
    function_call,
    message,
    reasoning,
    refusal_of,
    response_in,
)
from tests.support.translation import answered, load, message_in, prompt_for, summary

ASKED = {"role": "user", "content": "Hello"}
TOOL = {"name": "weather", "input_schema": {"type": "object"}}
FUNCTION = {"type": "function", "name": "weather", "parameters": {"type": "object"}}
ADDRESS = "ana.lima@correio.com.br"
both_ways = pytest.mark.parametrize("stream", [False, True])


class Exchange:
    def __init__(self, api, kind="openai", backend=(), options=(), **fields):
        fields = {"messages" if api == "messages" else "input": [ASKED]} | fields
        self.request = load(json.dumps(fields).encode(), api)
        self.prompt = prompt_for(self.request, kind, {"api": "responses"} | dict(backend), **dict(options))
        self.body, self.left_out = json.loads(self.prompt.payload()), self.prompt.sent.left_out

    def raw(self, responds):
        pieces = (
            list(responds.events()) if self.body.get("stream") else [json.dumps(responds.whole()).encode()]
        )
        return answered(self.request, self.prompt, pieces)

    def reply(self, responds):
        return (message_in if self.request.api == "messages" else response_in)(self.raw(responds))


def result(id, content="Sleet"):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]}


def test_a_messages_request_in_full():
    fields = {"system": "Be brief.", "tools": [TOOL], "tool_choice": {"type": "tool", "name": "weather"}}
    exchange = Exchange(
        "messages", options={"max_tokens": 1}, thinking={"type": "adaptive"}, top_k=3, **fields
    )
    assert exchange.body == {
        "model": "m",
        "instructions": "Be brief.",
        "input": [{"type": "message"} | ASKED],
        "tools": [
            FUNCTION
            | {
                "strict": False,
                "description": "The weather tool.",
                "parameters": {"type": "object", "properties": {}},
            }
        ],
        "tool_choice": {"type": "function", "name": "weather"},
        "reasoning": {"effort": "medium", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "max_output_tokens": 16,
    }
    assert exchange.left_out == {"top_k", "max_tokens"}


@both_ways
def test_reasoning_and_phase_come_back(stream):
    says = Responds(
        reasoning("One.", "Two."), message("Looking.", phase="commentary"), function_call("weather", "{}")
    )
    content = Exchange("messages", stream=stream, tools=[TOOL]).reply(says)["content"]
    assert summary({"content": content}) == [("One.\n\nTwo.",), "Looking.", ("weather", {})]
    turns = [ASKED, {"role": "assistant", "content": content}, result(content[-1]["id"])]
    body = Exchange("messages", messages=turns).body
    assert body["input"][1] == reasoning("One.\n\nTwo.")
    assert (body["input"][2]["phase"], refusal_of(body)) == ("commentary", None)


def test_foreign_state_and_broken_pairs_are_not_sent():
    forged = signature.OpaqueState("responses:b", [{"type": "item_reference", "id": "msg_theirs"}])
    others = signature.OpaqueState("responses:other", [reasoning(account="other")])
    signatures = ["Anthropic's own", signature.BLANK, signature.sign(forged), signature.sign(others)]
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": each} for each in signatures]
    blocks += [
        {"type": "tool_use", "id": id, "name": "weather", "input": {}} for id in ("x" * 99, "unanswered")
    ]
    turns = [ASKED, {"role": "assistant", "content": blocks}, result("x" * 99), result("stray")]
    body = Exchange("messages", messages=turns).body
    assert refusal_of(body) is None
    assert [item["type"] for item in body["input"][1:-1]] == ["function_call"] * 2 + [
        "function_call_output"
    ] * 2


@both_ways
def test_stop_sequences_are_matched_by_the_gateway(stream):
    exchange = Exchange("messages", stream=stream, stop_sequences=["two"])
    answer = exchange.reply(Responds("One two three"))
    assert (summary(answer), answer["stop_sequence"], "stop" in exchange.body) == (["One "], "two", False)


def test_hidden_reasoning_is_metered_but_not_shown_to_a_plain_client():
    says = Responds(reasoning(encrypted_content="x" * 8000), "Yes.", usage=None)
    exchange = Exchange("messages", stream=True)
    assert summary(exchange.reply(says)) == ["Yes."]
    decoder, meter = exchange.prompt.api.decoder(exchange.prompt.sent), OutputMeter(10**6)
    decoder.feed(b"".join(list(says.events())[:3]))
    meter.feed(decoder.take())
    assert 1000 < meter.tokens < 2000


@both_ways
def test_usage_and_endings(stream):
    usage = USAGE | {"input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 4}}
    says = Responds("Hal", usage=usage, status="incomplete", incomplete_details={"reason": "content_filter"})
    answer = Exchange("messages", stream=stream).reply(says)
    counts = [answer["usage"][f"{kind}input_tokens"] for kind in ("", "cache_read_", "cache_creation_")]
    assert (answer["stop_reason"], counts) == ("refusal", [6, 20, 4])
    failed = Responds(status="failed", error={"code": "rate_limit_exceeded", "message": "Later."})
    with pytest.raises(BackendErrorResponse) as raised:
        Exchange("messages", stream=stream).raw(failed)
    assert raised.value.status == 429


def test_a_stream_without_its_last_event_is_broken():
    with pytest.raises(BackendFailed, match="broke off"):
        Exchange("messages", stream=True).raw(Responds("Hal", end="close"))


def test_a_stream_as_llama_cpp_sends_it():
    """It numbers nothing, and ends all its items at the end."""
    thought = {
        "type": "reasoning",
        "id": "rs_9",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "Hm"}],
    }
    events = list(Responds(thought, "Looking.", function_call("weather", '{"a":1}')).data())
    events.sort(key=lambda event: event["type"] in ("output_item.done", "completed"))
    pieces = [sse(event | {"type": f"response.{event['type']}", "output_index": None}) for event in events]
    exchange = Exchange("messages", "llamacpp", stream=True, tools=[TOOL])
    answer = message_in(answered(exchange.request, exchange.prompt, pieces))
    assert summary(answer) == [("Hm",), "Looking.", ("weather", {"a": 1})]
    turns = [ASKED, {"role": "assistant", "content": answer["content"]}]
    assert Exchange("messages", "llamacpp", messages=turns).body["input"][1]["content"] == thought["content"]


@both_ways
def test_an_answer_passes_through_whole(stream):
    cited = {
        "type": "url_citation",
        "url": "https://a.example",
        "title": "A",
        "start_index": 0,
        "end_index": 2,
    }
    parts = [
        {"type": "output_text", "text": "At six.", "annotations": [cited]},
        {"type": "refusal", "refusal": "No more."},
    ]
    says = Responds(
        reasoning("One.", "Two."),
        {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "tides"}},
        message("", content=parts, phase="commentary", novelty=1),
        {
            "type": "custom_tool_call",
            "call_id": "c",
            "name": "patch",
            "input": 'a\n"b"',
            "status": "completed",
        },
        function_call("weather", "{}", namespace="sky"),
        reasoning(id="rs_2"),
        "Done.",
        service_tier="default",
        safety_identifier="the operator",
    )
    tools = [
        {"type": "custom", "name": "patch"},
        {"type": "namespace", "name": "sky", "description": "", "tools": [FUNCTION]},
    ]
    exchange = Exchange("responses", stream=stream, tools=tools)
    response = exchange.reply(says)
    assert response["output"] == says.steps
    assert (response["service_tier"], response.get("safety_identifier")) == ("default", None)
    decoder = exchange.prompt.api.decoder(exchange.prompt.sent)
    decoder.feed(b"".join(says.events()))
    assert decoder.usage.searches == 1


def test_unknown_items_and_events_pass_through():
    says = Responds({"type": "novelty", "size": 1}, sse({"type": "response.news", "what": "x"}), "Done.")
    events = events_in(Exchange("responses", stream=True).raw(says))
    assert events[-1]["response"]["output"][0] == says.steps[0]
    assert [event["what"] for event in events if event["type"] == "response.news"] == ["x"]


def test_a_request_passes_through_but_for_state_and_cost():
    items = [
        ASKED | {"novelty": 1},
        reasoning("Hm"),
        message("Hi", phase="final_answer"),
        {"type": "novelty"},
    ]
    passed = {"input": items, "novelty": {"a": 1}, "truncation": "auto", "text": {"verbosity": "low"}}
    hosted = [
        {"type": "file_search", "vector_store_ids": ["vs_1"]},
        {"type": "code_interpreter", "container": "cntr_1"},
        {"type": "image_generation"},
        {"type": "shell", "environment": {"type": "container_auto"}},
        {"type": "mcp", "connector_id": "connector_gmail"},
    ]
    withheld = {
        "service_tier": "priority",
        "models": ["big"],
        "n_predict": 9999,
        "other": {"file_id": "f"},
        "store": True,
    }
    exchange = Exchange("responses", tools=[FUNCTION, *hosted], user="ana", **passed, **withheld)
    ours = {"model": "m", "store": False, "include": ["reasoning.encrypted_content"]}
    assert exchange.body == passed | ours | {"tools": [FUNCTION]}
    assert exchange.left_out == {*withheld, *(f"tool:{tool['type']}" for tool in hosted)}


def places_for(part):
    yield {"role": "user", "content": [part]}
    yield {"type": "function_call_output", "call_id": "a", "output": [part]}
    yield {"type": "computer_call_output", "call_id": "a", "output": part}
    yield {"type": "novelty", "inner": {"parts": [part]}}


@pytest.mark.parametrize("place", range(4))
def test_media_is_checked_wherever_it_stands(place):
    stored = [*places_for({"type": "input_image", "file_id": "file-theirs"})][place]
    exchange = Exchange("responses", input=[stored])
    assert exchange.left_out
    assert "file-theirs" not in json.dumps(exchange.body)
    with pytest.raises(InvalidRequest, match="must start with"):
        Exchange("responses", input=[[*places_for({"type": "input_image", "image_url": "file:///x"})][place]])


@pytest.mark.parametrize(
    ("api", "field", "part"),
    [
        ("responses", "input", {"type": "input_file", "file_url": "file:///x.pdf"}),
        ("chat", "messages", {"type": "image_url", "image_url": {"url": "file:///x.png"}}),
    ],
)
def test_a_path_is_refused_as_a_file_or_a_translated_image(api, field, part):
    with pytest.raises(InvalidRequest, match="must start with"):
        Exchange(api, backend={"mask": False}, **{field: [{"role": "user", "content": [part]}]})


def test_a_cache_key_is_kept_apart_by_organisation():
    exchange = Exchange("responses", prompt_cache_key="k")
    options = exchange.prompt.sent.options
    options.organisation = "other"
    others = exchange.prompt.api.encode(exchange.request, options).body["prompt_cache_key"]
    assert len({"k", others, exchange.body["prompt_cache_key"]}) == 3
    assert Exchange("responses", prompt_cache_key="k").body == exchange.body


def everywhere(text):
    yield {"instructions": text}
    yield {"input": text}
    yield {"novelty": {"a": text}}
    yield {"tools": [{"type": "namespace", "name": "n", "tools": [FUNCTION | {"description": text}]}]}
    yield {"text": {"format": {"type": "json_schema", "name": "n", "schema": {"description": text}}}}
    for item in (
        {"role": "user", "content": [{"type": "input_text", "text": "a", "novelty": text}]},
        message(text),
        reasoning(text),
        function_call("f", json.dumps({"a": text})),
        {"type": "custom_tool_call", "call_id": "a", "name": "f", "input": text},
        {"type": "function_call_output", "call_id": "a", "output": text},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": text}]},
        {"type": "novelty", "a": [text]},
    ):
        yield {"input": [item]}


def test_every_field_is_masked_and_estimated():
    for fields in everywhere(f"Write to {ADDRESS}. " + "Many words. " * 500):
        exchange = Exchange("responses", backend={"mask": True}, **fields)
        sent = json.dumps(exchange.body)
        assert ("correio" in sent, "Many words" in sent, exchange.prompt.tokens() > 1000) == (
            False,
            True,
            True,
        ), [*fields]


@both_ways
def test_masked_values_are_restored_in_every_item(stream):
    exchange = Exchange("responses", backend={"mask": True}, input=ADDRESS, stream=stream)
    masked = exchange.body["input"]
    says = Responds(
        reasoning(masked),
        masked,
        {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": masked}},
        {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": masked},
    )
    assert json.dumps(exchange.reply(says)["output"]).count(ADDRESS) == 4


def test_a_server_with_only_functions_gets_other_tools_as_functions():
    exchange = Exchange("responses", "llamacpp", tools=[{"type": "custom", "name": "patch"}])
    assert [tool["type"] for tool in exchange.body["tools"]] == ["function"]
    [call] = exchange.reply(Responds(function_call("patch", '{"input":"x"}')))["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", "x")


def test_what_llama_cpp_ignores_or_does_not_say():
    format = {"type": "json_schema", "name": "x", "schema": {"type": "object"}}
    body = Exchange("responses", "llamacpp", text={"format": format}).body
    assert body["response_format"]["json_schema"]["schema"] == format["schema"]
    at_cap = Responds("One, two", usage=USAGE | {"output_tokens": 20})
    assert (
        Exchange("messages", "llamacpp", options={"max_tokens": 20}).reply(at_cap)["stop_reason"]
        == "max_tokens"
    )


def test_only_the_provider_s_own_searches_go_back_to_it():
    own, ours = ({"type": "web_search_call", "id": id} for id in ("ws_1", "ws_gw0_call_1"))
    kept, note = Exchange("responses", input=[own, ours]).body["input"]
    assert (kept, note["type"]) == (own, "message")
