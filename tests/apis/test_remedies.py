"""What is sent after a refusal."""

import json

import pytest

from gateway.apis import adjustments
from gateway.apis.refusals.diagnosis import RefusalContext, diagnose
from gateway.apis.refusals.fault import Fault
from gateway.errors import BackendErrorResponse
from tests.apis.test_diagnosis import diagnosis
from tests.support.server import HELLO
from tests.support.translation import (
    PICTURE,
    assistant,
    load,
    parse,
    prompt_for,
    result,
    tool,
    tool_use,
    user,
)


def second_try(said, api="messages", kind="generic", **fields):
    """The body that follows this refusal, and what the header would name."""
    request = load(json.dumps({"messages": HELLO} | fields).encode(), api)
    first = prompt_for(request, kind)
    response = BackendErrorResponse(json.dumps({"error": {"message": said}}).encode(), 400)
    found = diagnose(
        response, first.sent.body, RefusalContext(first.target.backend, [], None, None, lambda: 9)
    )
    second = prompt_for(request, kind, unsupported=found.without)
    assert second.payload() != first.payload()
    return json.loads(second.payload()), second.sent.left_out


def mended(said, **body):
    """The same for a body of any API."""
    without = diagnosis(said, **body).without
    assert adjustments.apply(body, without)
    return body


@pytest.mark.parametrize(
    ("said", "sent", "instead"),
    [
        (
            "Unexpected reasoning effort high. Supported types are xhigh (default), medium, and low.",
            "high",
            "medium",
        ),
        (
            "Unsupported value: 'max' is not supported for effort. Supported values are: 'low', 'xhigh'.",
            "max",
            "xhigh",
        ),
        ("effort: Input should be 'none' or 'high'", "low", "high"),
        ("`effort` must be one of `none` or `default`", "low", None),
        ("Reasoning is mandatory for this endpoint and cannot be disabled.", "none", "minimal"),
        ("Thinking level MINIMAL is not supported for this model.", "minimal", "low"),
        ('invalid think value: "none" (must be "high", "medium", "low", true, or false)', "none", "low"),
        ("This model does not support the effort parameter.", "high", None),
    ],
)
def test_a_refused_effort_becomes_the_nearest_level_in_every_api(said, sent, instead):
    assert mended(said, reasoning_effort=sent).get("reasoning_effort") == instead
    for field in ("reasoning", "output_config"):
        assert mended(said, **{field: {"effort": sent}}).get(field) == (instead and {"effort": instead})


@pytest.mark.parametrize("thinking", [None, {"type": "adaptive"}])
def test_an_effort_that_is_demanded(thinking):
    said = "Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'."
    body, left_out = second_try(said, tools=[tool()], thinking=thinking)
    assert (body["reasoning_effort"], left_out) == ("none", {"reasoning_effort"})


@pytest.mark.parametrize(
    ("said", "gone"),
    [
        ("invalid temperature: only 1 is allowed for this model", {"temperature"}),
        ("`temperature` may only be set to 1 when thinking is enabled.", {"temperature"}),
        ("`temperature` and `top_p` cannot both be specified for this model.", {"top_p"}),
        ("Unrecognized request arguments supplied: min_p, seed", {"min_p", "seed"}),
        ("unknown field `min_p`, expected one of `temperature`, `seed`", {"min_p"}),
        ("Argument not supported on this model: stop", {"stop"}),
    ],
)
def test_a_chat_clients_refused_fields_give_way(said, gone):
    given = {"temperature": 0.2, "top_p": 0.9, "min_p": 0.1, "seed": 7, "stop": ["END"]}
    body, left_out = second_try(said, "chat", **given)
    assert given.keys() - body.keys() == gone
    assert left_out == gone - {"stop"}  # which the gateway then matches itself


def test_a_nested_field_goes_alone():
    body = mended(
        "Unsupported parameter: 'reasoning.summary'.", reasoning={"effort": "low", "summary": "auto"}
    )
    assert body == {"reasoning": {"effort": "low"}}


@pytest.mark.parametrize(
    ("said", "schema", "instead"),
    [
        (
            "Invalid schema: '\\p{L}' is not a 'regex'.",
            {"type": "string", "pattern": "\\p{L}"},
            {"type": "string"},
        ),
        ("Invalid schema: array schema missing items.", {"type": "array"}, {"type": "array", "items": {}}),
        (
            "Unknown name \"const\" at 'tools[0].parameters.x'",
            {"const": 1, "title": "T"},
            {"enum": [1], "title": "T"},
        ),
        (
            "Unknown name \"$ref\" at 'tools[0].parameters.x'",
            {"$ref": "#/$defs/a"},
            {"items": {}, "title": "A"},
        ),
        (
            "Invalid 'a.parameters.x': field is not repeating, cannot start list",
            {"type": ["null", "number"]},
            {"type": "number"},
        ),
        (
            "cannot unmarshal number into Go struct field .tools.function.parameters.enum of type string",
            {"type": "number", "enum": [1, 2]},
            {"type": "number", "description": "One of [1,2]."},
        ),
        (
            "cannot unmarshal array into Go struct field .tools.function.parameters.properties of type map",
            {"type": "object", "properties": []},
            {"type": "object", "properties": {}},
        ),
        ("Failed to compile the grammar", {"type": "string", "maxLength": 10**6}, {"type": "string"}),
    ],
)
def test_a_refused_schema_is_loosened(said, schema, instead):
    definitions = {"a": {"items": {"$ref": "#/$defs/a"}, "title": "A"}} if "$ref" in schema else {}
    whole = {"type": "object", "properties": {"pattern": schema}, "$defs": definitions}
    body, left_out = second_try(said, tools=[tool(input_schema=whole)])
    assert body["tools"][0]["function"]["parameters"]["properties"] == {"pattern": instead}
    assert all(name.startswith("schema:") for name in left_out) and left_out


def test_references_that_multiply_are_cut_short():
    definitions = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    tools = [{"name": "a", "input_schema": {"$ref": "#/$defs/0", "$defs": definitions}}]
    assert len(json.dumps(mended("schema: $ref is not supported", tools=tools))) < 5 * len(json.dumps(tools))


def test_the_oldest_images_become_notes():
    pictures = [PICTURE | {"source": {"type": "url", "url": f"https://a.example/{n}"}} for n in range(4)]
    body, left_out = second_try("At most 2 image(s) may be provided.", messages=[user(*pictures)])
    notes, *kept = body["messages"][0]["content"]
    assert [part["image_url"]["url"][-1] for part in kept] == ["2", "3"]
    assert (notes["text"].count("left out"), left_out) == (2, {"image"})


def test_of_too_many_tools_the_forced_and_the_used_stay():
    body, left_out = second_try(
        "'tools' : maximum number of items is 3",
        tools=[tool(name) for name in "abcde"],
        tool_choice={"type": "tool", "name": "e"},
        messages=[user("Go"), assistant(tool_use(name="d")), user(result())],
    )
    assert [each["function"]["name"] for each in body["tools"]] == ["a", "d", "e"]
    assert left_out == {"tool:b", "tool:c"}


CALL = {"id": "call_" + "x" * 50, "type": "function", "function": {"name": "forecast", "arguments": "{}"}}
CHAT = [
    {"role": "developer", "content": "Rule."},
    {"role": "user", "content": [{"type": "text", "text": "Go"}], "name": "ann"},
    {"role": "assistant", "tool_calls": [CALL], "reasoning": "Hm."},
    {"role": "tool", "tool_call_id": CALL["id"], "content": "Dry"},
    {"role": "system", "content": "Late."},
]


@pytest.mark.parametrize(
    ("said", "at", "changes"),
    [
        ("messages[0].role: unknown variant `developer`", 0, {"role": "system"}),
        (
            "System message must be at the beginning.",
            4,
            {"role": "user", "content": "<system>\nLate.\n</system>"},
        ),
        ("System role not supported", 0, {"role": "user", "content": "<system>\nRule.\n</system>"}),
        ("messages[1].content must be a string", 1, {"content": "Go"}),
        ("cannot unmarshal array into field messages.content of type string", 1, {"content": "Go"}),
        ("'messages.1' : property 'name' is unsupported", 1, {"name": None}),
        ("messages.2.assistant.reasoning: Extra inputs are not permitted", 2, {"reasoning": None}),
        ("reasoning_content is missing in assistant tool call message", 2, {"reasoning_content": "Hm."}),
    ],
)
def test_a_chat_clients_messages_are_refitted(said, at, changes):
    body, _ = second_try(said, "chat", messages=CHAT)
    assert body["messages"][at] == {name: value for name, value in (CHAT[at] | changes).items() if value}


def test_refused_call_ids_are_shortened_in_pairs():
    body, _ = second_try("Tool call id was x but must be a-z, with a length of 9.", "chat", messages=CHAT)
    [call], answer = body["messages"][2]["tool_calls"], body["messages"][3]
    assert (len(call["id"]), call["function"]) == (9, CALL["function"])
    assert answer["tool_call_id"] == call["id"]


def test_a_refused_prefill():
    history = [user("Colour?"), assistant("It is")]
    said = "Assistant response prefill is incompatible with enable_thinking."
    body, left_out = second_try(said, kind="llamacpp", messages=history, thinking={"type": "adaptive"})
    assert (body["chat_template_kwargs"], left_out) == ({"enable_thinking": False}, {"thinking"})
    body, _ = second_try("This model does not support assistant message prefill.", messages=history)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]


def test_a_refused_json_schema_is_asked_for_in_words():
    format = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"required": ["tide"]}}}
    body, _ = second_try("This response_format type is unavailable now", "chat", response_format=format)
    assert body["response_format"] == {"type": "json_object"}
    assert "tide" in body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("status", "said", "fault", "told", "retry"),
    [
        (429, "You exceeded your current quota, please check your plan.", Fault.ACCOUNT, 502, False),
        (429, "You exceeded your current quota. Please retry in 20s.", Fault.ACCOUNT, 429, True),
        (429, "On TPM: Limit 8000, Used 7000, Requested 2000", Fault.ACCOUNT, 429, True),
        (400, "Your credit balance is too low to access the API.", Fault.ACCOUNT, 502, False),
        (402, "You requested up to 900 tokens, but can only afford 12.", Fault.ACCOUNT, 502, False),
        (400, "The model `m` has been decommissioned.", Fault.BACKEND, 502, False),
        (400, "The server is overloaded.", Fault.BACKEND, 502, True),
        (500, "error parsing tool call: raw='{'", Fault.MODEL, 502, True),
        (403, "Your input was flagged for harassment.", Fault.REQUEST, 400, False),
        (404, "No endpoints found that support tool use.", Fault.REQUEST, 400, False),
        (
            500,
            "line 3: raise_exception('x')\nError: Jinja Exception: No user query.",
            Fault.REQUEST,
            400,
            False,
        ),
    ],
)
def test_whose_fault_it_is(status, said, fault, told, retry):
    found = diagnosis(said, status, max_tokens=900)
    assert (found.fault, found.error.status, found.error.retry) == (fault, told, retry)
    assert not (found.max_tokens or found.without)


def test_a_cap_that_the_account_cannot_bear():
    assert diagnosis("You can only afford 8000.", 402, max_tokens=32_000).max_tokens == 7200
    assert diagnosis("(TPM): Limit 8000, Requested 32072", 413, max_tokens=32_000).max_tokens == 7928
    too_long = diagnosis("(TPM): Limit 8000, Requested 9100", 413, max_tokens=100).error
    assert too_long.message == "prompt is too long: 9000 tokens > 8000 maximum"


@pytest.mark.parametrize(
    "said",
    [
        "Range of input length should be [1, 8192]",
        "Your request exceeded model token limit: 8192",
        "Input length 9100 exceeds the maximum of 8192",
        "prompt token count of 9100 exceeds the limit of 8192",
        "Input validation error: `inputs` must have less than 8192 tokens. Given: 9100",
        "input length and `max_tokens` exceed context limit: 9100 + 100 > 8192",
    ],
)
def test_overflow_in_wordings_of_no_known_server(said):
    told = diagnosis(said, estimate=9100, max_tokens=100).error.message
    assert told.startswith("prompt is too long: 9100 tokens > 8192 maximum")


@pytest.mark.parametrize(
    "text",
    ["temperature is not supported", "at most 1 image", "invalid api key", "insufficient balance"],
)
def test_a_clients_own_words_teach_nothing_and_blame_nobody(text):
    found = diagnosis(f"Cannot read '{text}'", temperature=0.5, seed=text)
    assert (found.in_general, found.fault) == (False, Fault.REQUEST)


def test_a_messages_back_end_that_lacks_a_block_gets_the_translation():
    added = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "forecast"}}
    request = parse(tools=[tool(defer_loading=True)], messages=[user("Go"), user(added) | {"role": "system"}])
    first = prompt_for(request, "vllm", {"api": "messages"})
    said = (
        "{'loc': ('body', 'messages', 1, 'content', 0, 'type'), 'msg': \"Input should be 'text' or 'image'\"}"
    )
    context = RefusalContext(first.target.backend, [], None, None, lambda: 9)
    found = first.api.diagnose(BackendErrorResponse(said.encode(), 400), first.sent, context)
    second = prompt_for(request, "vllm", {"api": "messages"}, unsupported=found.without).payload()
    assert b"tool_addition" not in second and b"forecast" in second


@pytest.mark.parametrize(("path", "in_general"), [("cache_control", True), ("cache_control.scope", False)])
def test_a_mistake_inside_a_field_teaches_nothing_about_the_field(path, in_general):
    messages = [{"role": "user", "content": [{"type": "text", "text": "A", "cache_control": {"scope": 1}}]}]
    found = diagnosis(f"messages.0.content.0.{path}: Extra inputs are not permitted", messages=messages)
    assert (found.without, found.in_general) == ({"*.cache_control"}, in_general)
