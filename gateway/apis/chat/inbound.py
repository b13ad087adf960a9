"""Chat Completions as a client's API."""

from collections.abc import Mapping
from typing import Any

from marshmallow import ValidationError, fields, validate
from msgspec import Raw

from gateway import jsontext
from gateway.apis import json_schema, validation
from gateway.apis.chat.translation import translate
from gateway.apis.chat.writer import ChatMessageWriter, ChatStreamWriter
from gateway.apis.openai_errors import error_body
from gateway.apis.prefix_cache import CachingReader, field_decoder
from gateway.apis.validation import Count, Flag, Lenient, StopList
from gateway.cached_list import recall_list
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Tool
from gateway.conversation.request import Ending, Original, Request, ToolChoice
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

__all__ = ["PATH", "conversation_start", "error_body", "parse", "schemas", "translate", "writer"]

PATH = "/v1/chat/completions"


class ChatMessages(fields.Raw):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, list):
            raise ValidationError("Not a list.")
        for at, message in enumerate(value):
            if not isinstance(message, dict) or not isinstance(message.get("role"), str):
                raise ValidationError({str(at): ["Must be an object with a role."]})
        return value


class StreamOptionsSchema(Lenient):
    include_usage = Flag()


class ChatSchema(Lenient):
    model = validation.model_field()
    messages = ChatMessages(required=True, validate=validate.Length(1, validation.MOST_MESSAGES))
    max_tokens = validation.max_tokens_field()
    max_completion_tokens = validation.max_tokens_field()
    stream = Flag()
    stream_options = fields.Nested(StreamOptionsSchema)
    n = Count(validate=validate.Range(1, 128))
    stop = StopList(or_one=True)


def parse(body: bytes, headers: Mapping[str, str], cache: CachingReader | None = None) -> Request:
    """The conversation stays in the original until a back end of another API needs it translated."""
    original = cache and cache.read("messages", field_decoder(jsontext.ANY))
    original = original or validation.decode_body(body, jsontext.ANY)
    checked = validation.load_body(ChatSchema, original)
    tools = original.get("tools") or original.get("functions")
    effort, user = original.get("reasoning_effort"), original.get("safety_identifier") or original.get("user")
    return Request(
        "chat",
        model=checked.get("model"),
        max_tokens=checked.get("max_completion_tokens") or checked.get("max_tokens") or None,
        stream=checked.get("stream", False),
        choices=checked.get("n", 1),
        stop_sequences=checked.get("stop", ()),
        tools=recall_list(tools, "tools", None, lambda: _tools(tools)),
        tool_choice=_tool_choice(original),
        thinking={"type": "disabled"} if effort == "none" else None,
        effort=effort if isinstance(effort, str) and effort != "none" else None,
        output_schema=_output_schema(original.get("response_format")),
        user=user if isinstance(user, str) else None,
        original=Original(original),
        ending=_ending(original["messages"]),
    )


def _ending(messages: list[Json]) -> Ending:
    match next((each for each in reversed(messages) if each["role"] not in ("system", "developer")), None):
        case {"role": "assistant", "content": str(prefill)}:
            return Ending(prefill=prefill)
        case {"role": "tool" | "function"}:
            return Ending(is_tool_result=True)
    return Ending()


def _tools(given: Any) -> list[Tool]:
    tools = []
    for at, tool in enumerate(given if isinstance(given, list) else ()):
        checkpoint()
        match tool:
            case {"function": {"name": str(name)} as function} | ({"name": str(name)} as function):
                described, schema = (
                    Raw(jsontext.encode(function.get(each))) for each in ("description", "parameters")
                )
                try:
                    tools.append(Tool(name, None, described, schema, strict=function.get("strict") is True))
                except ValueError as error:
                    raise InvalidRequest(
                        f"tools.{at}: {error}.".replace("input_schema", "parameters")
                    ) from None
            case {"custom": {"name": str(name)}}:
                tools.append(Tool(name, "chat:custom"))
            case {"type": str(kind)}:  # only a Chat Completions back end knows what to do with these
                tools.append(Tool(None, f"chat:{kind}"))
    return tools


def _tool_choice(original: Json) -> ToolChoice | None:
    is_single = original.get("parallel_tool_calls") is False or _has_functions(original)
    match original.get("tool_choice") or original.get("function_call"):
        case "none":
            return ToolChoice("none")
        case "required" | {"allowed_tools": {"mode": "required"}}:
            return ToolChoice("any", None, is_single)
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return ToolChoice("tool", name, is_single)
    return ToolChoice("auto", None, True) if is_single else None


def _output_schema(format: Any) -> Raw | None:
    match format:
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return Raw(jsontext.encode(schema))
        case {"type": "json_schema" | "json_object"}:
            return json_schema.ANY_OBJECT
    return None


def conversation_start(request: Request) -> tuple[bytes, bool]:
    assert request.original
    messages = request.original.body["messages"]
    first = next((message for message in messages if message["role"] == "user"), None)
    return jsontext.encode(first), not any(message["role"] == "assistant" for message in messages)


def writer(request: Request, generation_id: str, model: str) -> ChatStreamWriter | ChatMessageWriter:
    assert request.original
    wants_usage = bool((request.original.body.get("stream_options") or {}).get("include_usage"))
    chosen = (
        ChatStreamWriter(generation_id, model, wants_usage=wants_usage)
        if request.stream
        else ChatMessageWriter(generation_id, model)
    )
    chosen.calls_as_function = _has_functions(request.original.body)
    return chosen


def _has_functions(original: Json) -> bool:
    """The older form of tools, whose answer has room for one call."""
    return bool(original.get("functions") and not original.get("tools"))


def schemas() -> Json:
    from gateway.apis.chat.openapi import SCHEMAS  # imported late: few workers ever need apispec

    return SCHEMAS
