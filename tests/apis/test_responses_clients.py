"""A Responses client in front of a Chat Completions back end."""

import base64
import json
import typing

import pytest
from openai.types.responses import ResponseInputItemParam, ToolParam
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from gateway.apis import APIS
from gateway.conversation.events import BlockStart, End, Text
from gateway.conversation.usage import Usage
from gateway.errors import InvalidRequest, OutOfFunds, PromptTooLong, RateLimited, Unavailable
from gateway.relay import search_history
from gateway.search import SearchResult
from tests.support.backend import Says, call
from tests.support.responses import events_in, function_call, message, response_in
from tests.support.translation import answered, load, prompt_for

PIXEL = "data:image/png;base64,AAAA"
SHELL = {"type": "function", "name": "shell", "parameters": {"type": "object"}}
PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
}
MAIL = {"type": "namespace", "name": "mail", "description": "The inbox.", "tools": [SHELL | {"name": "send"}]}
FINDER = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}


def parse(**fields):
    return load(json.dumps({"input": "Hello"} | fields, indent=1).encode(), "responses")


def sent_for(**fields):
    prompt = prompt_for(parse(**fields))
    return json.loads(prompt.payload()), prompt.sent.left_out


def reply(says, stream, **fields):
    request = parse(stream=stream, **fields)
    pieces = list(says.events()) if stream else [json.dumps(says.whole()).encode()]
    return response_in(answered(request, prompt_for(request), pieces))


def stream_writer():
    return APIS["responses"].inbound.writer(parse(stream=True), "0", "m")


def test_a_conversation_becomes_chat_messages():
    notes = f"data:text/plain;base64,{base64.b64encode(b'High tide').decode()}"
    parts = [
        {"type": "input_file", "filename": "n.txt", "file_data": notes},
        {"type": "input_image", "image_url": PIXEL},
    ]
    body, left_out = sent_for(
        instructions="Be brief.",
        input=[
            {"role": "developer", "content": [{"type": "input_text", "text": "Use tools."}]},
            {"role": "user", "content": parts},
            message("Looking."),
            function_call("send", '{"to": 1}', "a", namespace="mail"),
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": 'x "y"'},
            {
                "type": "custom_tool_call_output",
                "call_id": "b",
                "output": [{"type": "input_text", "text": "B"}],
            },
            {"type": "function_call_output", "call_id": "a", "output": "A"},
        ],
    )
    system, user, assistant, *results = body["messages"]
    assert system == {"role": "system", "content": "Be brief.\n\nUse tools."}
    assert "High tide" in user["content"][0]["text"]
    assert user["content"][1]["image_url"]["url"] == PIXEL
    assert [each["function"] for each in assistant["tool_calls"]] == [
        {"name": "mail__send", "arguments": '{"to":1}'},
        {"name": "patch", "arguments": '{"input":"x \\"y\\""}'},
    ]
    assert [(each["tool_call_id"], each["content"]) for each in results] == [("a", "A"), ("b", "B")]
    assert left_out == set()


@pytest.mark.parametrize("stream", [False, True])
def test_each_kind_of_tool_is_called_in_its_own_form(stream):
    tools = [SHELL, PATCH, MAIL, FINDER, {"type": "web_search", "external_web_access": False}]
    body, left_out = sent_for(tools=tools)
    offered = {tool["function"]["name"]: tool["function"]["description"] for tool in body["tools"]}
    assert [*offered] == ["shell", "patch", "mail__send", "tool_search"]
    assert "start: X" in offered["patch"]
    assert (offered["mail__send"], left_out) == ("The inbox.", {"tool:web_search"})
    arguments = ["{}", '{"input":"a\\nb"}', "{}", '{"query":"x"}']
    says = Says(*(call(name, arguments[n], n, f"c{n}") for n, name in enumerate(offered)))
    shell, patch, send, search = reply(says, stream, tools=tools)["output"]
    assert (shell["type"], shell["name"]) == ("function_call", "shell")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "a\nb")
    assert (send["namespace"], send["name"]) == ("mail", "send")
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "x"})


def test_tools_that_the_input_loads_are_offered_and_a_choice_narrows_them():
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [MAIL]},
        {"role": "user", "content": "Go"},
    ]
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "namespace", "name": "mail"}]}
    body, _ = sent_for(input=items, tools=[SHELL], tool_choice=choice)
    assert ([tool["function"]["name"] for tool in body["tools"]], body["tool_choice"]) == (
        ["mail__send"],
        "required",
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_that_was_cut_off_is_not_completed(stream):
    response = reply(Says(call("patch", '{"input":"half'), finish="length"), stream, tools=[PATCH])
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert [(item["status"], item["input"]) for item in response["output"]] == [("incomplete", "half")]


@pytest.mark.parametrize("rest", ['"n":1.10', '"n":-0', '"a":2', f'"n":{10**30}'])
def test_earlier_arguments_lose_only_their_escapes(rest):
    body, _ = sent_for(input=[function_call("shell", f'{{"a": "\\u00e9", {rest}}}')])
    assert body["messages"][0]["tool_calls"][0]["function"]["arguments"] == f'{{"a":"é",{rest}}}'


def test_structured_output_and_effort_are_asked_for():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    format = {"type": "json_schema", "name": "x", "schema": schema}
    body, left_out = sent_for(text={"format": format, "verbosity": "low"}, reasoning={"effort": "high"})
    assert (body["response_format"]["json_schema"]["schema"], body["reasoning_effort"]) == (schema, "high")
    assert left_out == {"text.verbosity"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id: .* whole input"),
        ({"conversation": {"id": "conv_1"}}, "conversation: .* whole input"),
        ({"background": True}, "background: .* whole input"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt: .* whole input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input.0: .* whole input"),
        ({"input": [{"id": "msg_1"}]}, "input.0: .* whole input"),
        ({"input": None}, "input: Missing"),
        ({"input": [{"role": "user", "content": 5}]}, "input.0.content: Expected"),
        ({"input": [{"role": "tool", "content": "x"}]}, "input.0: A message's role"),
        ({"tools": [{"type": "function", "function": {"name": "x"}}]}, "tools.0: A tool needs a name"),
        ({"tools": [MAIL, SHELL | {"name": "mail__send"}]}, "tools.1: Two tools"),
        ({"include": ["x"] * 999}, "include: Longer"),
        ({f"field_{n}": 1 for n in range(1001)}, "more than 1000 fields"),
        ({"tool_choice": "any"}, "tool_choice: Must be"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "/etc/x"}]}]},
            "must start",
        ),
    ],
)
def test_a_bad_request_names_its_cause(fields, words):
    with pytest.raises(InvalidRequest, match=words):
        sent_for(**fields)


def test_every_field_of_the_sdk_is_carried_refused_or_named():
    samples = {
        "instructions": "Be brief.",
        "max_output_tokens": 7,
        "temperature": 0.5,
        "top_p": 0.5,
        "tool_choice": "none",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "low"},
        "store": True,
        "text": {"format": {"type": "json_object"}},
        "include": ["message.output_text.logprobs"],
        "input": "Other",
        "tools": [PATCH],
        "model": "other",
    }
    plain = parse(tools=[SHELL])
    for name in ResponseCreateParamsBase.__annotations__.keys() - {"metadata"}:  # that one is echoed
        try:
            request = parse(**{"tools": [SHELL], name: samples.get(name, "x")})
        except InvalidRequest as error:
            is_refused = error.message.startswith(name) and "whole input" in error.message
            assert is_refused, name
            continue
        prompt = prompt_for(request)
        is_read = (request.model, request.max_tokens, request.user) != (None, None, None)
        assert is_read or name in prompt.sent.left_out or prompt.payload() != prompt_for(plain).payload(), (
            name
        )
    assert "ana" not in json.dumps(sent_for(user="ana", safety_identifier="ana")[0])


def types_in(union):
    hints = (typing.get_type_hints(each)["type"] for each in typing.get_args(union))
    return {kind for hint in hints for kind in typing.get_args(hint) if isinstance(kind, str)}


def test_every_item_and_tool_of_the_sdk_is_carried_or_named():
    carried = {
        "message",
        "reasoning",
        "additional_tools",
        "web_search_call",
        "tool_search_call",
        "tool_search_output",
    }
    carried |= {f"{kind}_call{end}" for kind in ("function", "custom_tool") for end in ("", "_output")}
    for kind in types_in(ResponseInputItemParam) - carried:
        body, left_out = sent_for(input=[{"type": kind}])
        assert left_out == {f"responses:{kind}"}
        assert kind in body["messages"][0]["content"]
    for kind in types_in(ToolParam) - {"function", "custom", "namespace"}:
        name = "web_search" if kind.startswith("web_search") else kind
        assert sent_for(tools=[SHELL, {"type": kind}])[1] == {f"tool:{name}"}


def test_a_search_is_written_as_an_item_and_read_back():
    [tool] = parse(tools=[{"type": "web_search", "filters": {"allowed_domains": ["a.example"]}}]).tools
    assert (tool.type, tool.name, tool.allowed_domains) == (
        "web_search_20250305",
        "web_search",
        ["a.example"],
    )
    first, second = (
        search_history.call_block(0, f"call_{n}", "web_search", {"query": "tides"}) for n in "12"
    )
    found = search_history.result_block(first, [SearchResult("https://a.example/1", "Tides", "", None)])
    blocks = [first, second, found, search_history.result_block(second, "unavailable")]
    writer = stream_writer()
    written = writer.write([*map(BlockStart, blocks), Text("At six."), End("end_turn")])
    sent = writer.opening() + written + writer.finish(Usage())
    output = response_in(sent)["output"]
    assert [item["status"] for item in output] == ["completed", "failed", "completed"]
    stages = [e["type"].rpartition(".")[2] for e in events_in(sent) if e.get("item_id") == output[0]["id"]]
    assert stages == ["in_progress", "searching", "completed"]
    [turn] = APIS["responses"].inbound.translate(parse(input=output)).messages
    assert [block.id or block.tool_use_id for block in turn.content[:2]] == [first["id"]] * 2
    assert json.loads(bytes(turn.content[1].content))[0]["url"] == "https://a.example/1"


def test_a_ping_is_an_event_that_keeps_what_was_said():
    writer = stream_writer()
    rest = (
        writer.ping + writer.write([Text("Hal")]) + writer.ping + writer.write([Text("f"), End("end_turn")])
    )
    sent = writer.opening() + rest + writer.finish(Usage())
    assert response_in(sent)["output"][0]["content"][0]["text"] == "Half"
    ping = [event for event in events_in(sent) if event["type"] == "response.in_progress"][-1]
    assert ping["response"]["output"][0]["content"][0]["text"] == "Hal"


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (PromptTooLong(9, 8), "context_length_exceeded"),
        (OutOfFunds("No credit."), "insufficient_quota"),
        (RateLimited("Slow down."), "rate_limit_exceeded"),
        (InvalidRequest("Bad."), "invalid_prompt"),
        (Unavailable("Down."), "server_error"),
    ],
)
def test_a_stream_fails_in_a_form_that_codex_reads(error, code):
    writer = stream_writer()
    last = events_in(writer.opening() + writer.write([Text("Hal")]) + writer.fail(error))[-1]
    assert (last["type"], last["response"]["error"]) == (
        "response.failed",
        {"code": code, "message": error.message},
    )
