"""Each field of the installed SDK's requests works, is refused, or is named, on the way to another API."""

import json
import typing

import pytest
from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_params
from typing_extensions import is_typeddict

from gateway.apis.messages import inbound
from gateway.apis.messages.translation import AnthropicOnly
from gateway.conversation import tools
from gateway.conversation.blocks import Message, Source, Tool, TurnBlock, TurnConfig
from gateway.errors import InvalidRequest
from tests.support.translation import (
    PICTURE,
    assistant,
    parse,
    prompt_for,
    result,
    text,
    tool,
    tool_use,
    translated,
    user,
)

# Fields that are not read, and why nothing is lost.
HARMLESS = {
    "request": {"betas", "user_profile_id", "workspace_id"},  # the SDK sends them as headers
    "block": {"caller", "toolset_name", "encrypted_content", "data"},  # only Anthropic's servers read them
    "source": {"file_id"},  # the whole block becomes a note
    "tool": {"cache_control", "max_characters"},  # the client's own tool keeps to its limit
    "thinking": {"block_binding"},  # named in the header
}
READ = {
    "request": typing.get_type_hints(inbound.MessagesBody),
    "message": Message.__struct_fields__,
    "block": TurnBlock.__struct_fields__,
    "source": Source.__struct_fields__,
    "tool": Tool.__struct_fields__,
    "thinking": inbound.ThinkingSchema().fields,
    "tool_choice": inbound.ToolChoiceSchema().fields,
    "output_config": inbound.OutputConfig.__struct_fields__,
    "format": inbound.OutputFormat.__struct_fields__,
    "turn_config": TurnConfig.__struct_fields__,
    "metadata": {"user_id"},
}
INSIDE = {
    "request": {"messages": "message", "system": "block", "tools": "tool"}
    | {name: name for name in ("thinking", "tool_choice", "output_config", "metadata")},
    "message": {"content": "block", "output_config": "turn_config"},
    "block": {"content": "block", "source": "source"},
    "source": {"content": "block"},
    "output_config": {"format": "format"},
}
TRANSLATED_BLOCKS = {
    "text",
    "image",
    "document",
    "search_result",
    "tool_use",
    "tool_result",
    "tool_reference",
}
TRANSLATED_BLOCKS |= {"thinking", "redacted_thinking", "compaction", "tool_addition", "tool_removal"}


def shapes(annotation):
    if is_typeddict(annotation):
        yield typing.get_type_hints(annotation)
    for inner in typing.get_args(annotation):
        yield from shapes(inner)


def unread(annotation, place):
    for fields in shapes(annotation):
        kind = next(iter(typing.get_args(fields.get("type"))), "custom")
        kind = kind if isinstance(kind, str) else "custom"
        if place == "block" and kind not in TRANSLATED_BLOCKS:
            continue  # it becomes a note
        if place == "tool" and not tools.is_callable(Tool("name", kind)):
            continue  # it is named in the header
        yield from (f"{place}.{name}" for name in fields.keys() - {*READ[place], *HARMLESS.get(place, ())})
        for name, inner in INSIDE.get(place, {}).items():
            yield from unread(fields.get(name), inner)


@pytest.mark.parametrize("params", [message_create_params, beta_params])
def test_no_field_of_the_sdk_passes_unnoticed(params):
    assert set(unread(params.MessageCreateParamsStreaming, "request")) == set()


def left_out(**fields):
    return prompt_for(parse(**fields)).sent.left_out


@pytest.mark.parametrize("name", sorted(AnthropicOnly.__optional_keys__ - {"compaction"}))
def test_a_field_that_only_anthropic_has_is_named(name):
    assert (left_out(**{name: {"type": "any"}}), left_out(**{name: None})) == ({name}, set())


def test_settings_inside_others_are_named():
    document = {"type": "document", "source": {"type": "text", "data": "A"}, "citations": {"enabled": True}}
    assert left_out(
        messages=[user(document, PICTURE | {"transformations": {"oversized_image": "error"}})],
        tools=[tool(), tool("inner", allowed_callers=["code_execution_20250825"])],
        thinking={"type": "enabled", "budget_tokens": 2000},
        output_config={"task_budget": {"total": 9}},
    ) == {"citations", "transformations", "tool:inner", "thinking.budget_tokens", "output_config.task_budget"}


@pytest.mark.parametrize(
    "fields",
    [
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        {"resumption": {"type": "enabled", "token": "t"}},
        {"compaction": {"type": "summarize"}},
    ],
)
def test_state_at_anthropic_is_refused_only_in_translation(fields):
    request = parse(**fields)
    with pytest.raises(InvalidRequest, match=next(iter(fields))):
        prompt_for(request)


def system(*content, **fields):
    return user(*content) | {"role": "system"} | fields


def change(kind, **tool):
    return {"type": f"tool_{kind}", "tool": {"type": "tool_reference"} | tool}


def offered(body):
    return [each["function"]["name"] for each in body["tools"]]


def test_tools_are_added_and_removed():
    defined = change("addition", type="tool_definition", definition=tool("new"))
    history = [user("Go"), system(change("addition", name="later"), change("removal", name="a"), defined)]
    body = translated(messages=history, tools=[tool("later", defer_loading=True), tool("a"), tool("b")])
    assert (offered(body), len(body["messages"])) == (["b", "later", "new"], 1)


def test_a_compaction_stands_for_what_came_before():
    summary = {"type": "compaction", "content": "A boat.", "tool_changes": [change("removal", name="a")]}
    history = [user("Old"), assistant(summary, "Done"), user("Next")]
    body = translated(messages=history, tools=[tool("a"), tool("b")])
    texts = [message["content"].splitlines()[-1] for message in body["messages"]]
    assert (texts, offered(body)) == (["A boat.", "Done", "Next"], ["b"])
    history[1] = assistant(summary | {"content": None}, "Done")
    assert translated(messages=history)["messages"][0]["content"] == "Old"


def test_a_system_turn_sets_the_effort_or_lasts_one_turn():
    effort = {"role": "system", "output_config": {"effort": "low"}}
    history = [user("Go"), system("In French.", clear_at="next_user_message")]
    assert "French" in json.dumps(translated(messages=history))
    body = translated(
        messages=[*history, assistant("Oui"), effort, user("On")], output_config={"effort": "high"}
    )
    assert ("French" in json.dumps(body), body["reasoning_effort"]) == (False, "low")


@pytest.mark.parametrize(("status", "mark"), [("failed", "error"), ("running", "still running")])
def test_a_results_status_is_told(status, mark):
    history = [user("Go"), assistant(tool_use()), user(result(status=status))]
    assert mark in translated(messages=history)["messages"][-1]["content"]


def test_input_examples_join_the_description():
    [sent] = translated(tools=[tool(input_examples=[{"city": "Tromsø"}])])["tools"]
    assert sent["function"]["description"] == 'The forecast.\n\nExamples of its input: [{"city":"Tromsø"}]'


def test_a_model_that_caches_only_when_told():
    backend = {"profile": {"caches_when_told": "m"}}
    marked = [text("Rule.") | {"cache_control": {"type": "ephemeral"}}]
    assert "cache_control" in prompt_for(parse(system=marked), backend=backend).sent.body
    assert "cache_control" not in prompt_for(parse(system="Rule."), backend=backend).sent.body
