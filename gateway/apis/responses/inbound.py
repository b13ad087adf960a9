"""Responses as a client's API."""

from collections.abc import Mapping
from typing import Any

import msgspec
from marshmallow import fields, validate
from msgspec import Raw

from gateway import jsontext
from gateway.apis import json_schema, validation
from gateway.apis.openai_errors import error_body
from gateway.apis.prefix_cache import CachingReader
from gateway.apis.responses.body import Body, Item, ToolDefinition, decode_field, needs_state
from gateway.apis.responses.envelope import Envelope
from gateway.apis.responses.toolset import Toolset
from gateway.apis.responses.translation import translate
from gateway.apis.responses.writer import ResponseStreamWriter, ResponseWriter
from gateway.apis.validation import Count, Flag, Lenient, Number, Prechecked, ShortTexts
from gateway.cached_list import derived, recall
from gateway.conversation.blocks import present
from gateway.conversation.request import Original, Request
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

__all__ = ["PATH", "conversation_start", "error_body", "parse", "schemas", "translate", "writer"]

PATH = "/v1/responses"

_STATE = ("previous_response_id", "conversation", "prompt", "background")
_NO_STATE = (Raw(b"false"), Raw(b'""'))
_LOADS_TOOLS = ("additional_tools", "tool_search_output")


class ReasoningSchema(Lenient):
    effort = fields.String(validate=validate.Length(max=64))


class TextSchema(Lenient):
    format = fields.Dict()


class ResponsesSchema(Lenient):
    model = validation.model_field()
    input = Prechecked(required=True, validate=validate.Length(1, validation.MOST_MESSAGES))
    instructions = fields.String()
    max_output_tokens = validation.max_tokens_field()
    stream = Flag()
    store = Flag()
    temperature = Number()
    top_p = Number()
    top_k = Count()
    tool_choice = fields.Raw()
    parallel_tool_calls = Flag()
    reasoning = fields.Nested(ReasoningSchema)
    text = fields.Nested(TextSchema)
    include = ShortTexts()
    prompt_cache_key = fields.String()
    safety_identifier = fields.String()
    user = fields.String()


_DECODERS: dict[str, msgspec.json.Decoder[Any]] = dict.fromkeys(ResponsesSchema().fields, jsontext.ANY) | {
    "input": msgspec.json.Decoder(str | list[Item]),
    "tools": msgspec.json.Decoder(list[ToolDefinition]),
}


def parse(body: bytes, headers: Mapping[str, str], cache: CachingReader | None = None) -> Request:
    split = cache.fields if cache else validation.decode_body(body, jsontext.FIELDS)
    given = {name: value for name, value in split.items() if present(value)}
    for name in _STATE:
        if name in given and given.pop(name) not in _NO_STATE:
            raise needs_state(name)
    if not (read := cache and cache.read("input", _decoded)):
        read = {name: value for each in given for name, value in _decoded(each, given[each]).items()}
    if isinstance(text := read.get("input"), str):
        read["input"] = [Item(role="user", content=text)]
    checked = validation.load_body(ResponsesSchema, given | read)
    items, definitions = checked.pop("input"), read.get("tools", [])
    toolset = recall(definitions, "toolset", None, lambda: Toolset().read("tools", definitions)).copy()
    for at, item in enumerate(items):
        if item.type == "item_reference":
            raise needs_state(f"input.{at}")
        if item.type in _LOADS_TOOLS and present(item.tools):
            field = f"input.{at}.tools"
            toolset.read(field, definitions := decode_field(field, item.tools, _DECODERS["tools"]))
    choice = toolset.choose(checked.get("tool_choice"), is_single=checked.get("parallel_tool_calls") is False)
    effort = checked.get("reasoning", {}).get("effort")
    return Request(
        "responses",
        model=checked.get("model"),
        max_tokens=checked.get("max_output_tokens") or None,
        stream=checked.get("stream", False),
        tools=derived(definitions, list(toolset.tools.values()), 0),
        tool_choice=choice,
        thinking={"type": "disabled"} if effort == "none" else None,
        effort=None if effort == "none" else effort,
        output_schema=_output_schema(checked.get("text", {}).get("format")),
        user=checked.get("safety_identifier") or checked.get("user"),
        original=Original(Body(given, checked, items, toolset.callees, toolset.has_offline_search)),
    )


def _decoded(name: str, value: bytes | Raw) -> Json:
    is_read = name in _DECODERS and present(Raw(value))
    return {name: decode_field(name, value, _DECODERS[name])} if is_read else {}


def _output_schema(format: Any) -> Raw | None:
    match format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_schema", "schema": dict(schema)}:
            return Raw(jsontext.encode(schema))
        case {"type": "json_object"}:
            return json_schema.ANY_OBJECT
    raise InvalidRequest("text.format: Must have the type text or json_object, or json_schema and a schema.")


def conversation_start(request: Request) -> tuple[bytes, bool]:
    assert request.original
    body: Body = request.original.body
    is_new = all(item.role in ("user", "system", "developer") for item in body.items)
    first = next((item.content for item in body.items if item.role == "user"), None)
    return jsontext.encode([body.checked.get("prompt_cache_key"), first]), is_new


def writer(request: Request, generation_id: str, model: str) -> ResponseWriter:
    assert request.original
    body: Body = request.original.body
    envelope = Envelope(generation_id, model, body.fields)
    return (ResponseStreamWriter if request.stream else ResponseWriter)(envelope, body.callees)


def schemas() -> Json:
    from gateway.apis.responses.openapi import SCHEMAS  # imported late: few workers ever need apispec

    return SCHEMAS
