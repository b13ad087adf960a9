"""Messages as a client's API. The middle form has its shape, so parsing is most of the translation."""

import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec
from marshmallow import ValidationError, fields, post_load, validate
from msgspec import Raw, Struct

from gateway import jsontext
from gateway.apis import validation
from gateway.apis.adjustments import value_at
from gateway.apis.messages.translation import AnthropicOnly, translate, untranslatable
from gateway.apis.messages.writer import MessageStreamWriter, MessageWriter, error_body
from gateway.apis.prefix_cache import CachingReader, field_decoder
from gateway.apis.validation import Count, Flag, Lenient, Prechecked, StopList
from gateway.conversation.blocks import Block, Message, Tool, is_object
from gateway.conversation.request import SAMPLING, Original, Request, ToolChoice, sampling_of
from gateway.jsontext import Json

__all__ = ["PATH", "conversation_start", "error_body", "parse", "schemas", "translate", "writer"]

PATH = "/v1/messages"


class OutputFormat(Struct, gc=False):
    type: str | None = None
    schema: Raw = Raw()

    def __post_init__(self) -> None:
        if not is_object(self.schema):
            raise ValueError("An output format needs a JSON Schema object as its schema")


class OutputConfig(Struct, gc=False):
    effort: Any = None
    format: OutputFormat | None = None
    task_budget: Any = None


class MessagesBody(AnthropicOnly, total=False):
    """Fields that are not named here are skipped unread. marshmallow checks those typed Any."""

    messages: list[Message] | None
    system: str | list[Block] | None
    tools: list[Tool] | None
    output_config: OutputConfig | None
    output_format: OutputFormat | None  # output_config.format, as older SDKs send it
    model: Any
    max_tokens: Any
    stream: Any
    temperature: Any
    top_p: Any
    top_k: Any
    stop_sequences: Any
    tool_choice: Any
    thinking: Any
    metadata: Any
    cache_control: Any


_BODY = msgspec.json.Decoder(MessagesBody)


class ToolChoiceSchema(Lenient):
    type = fields.String(required=True, validate=validate.OneOf(["auto", "any", "tool", "none"]))
    name = fields.String()
    disable_parallel_tool_use = Flag()

    @post_load
    def build(self, data: dict[str, Any], **_: Any) -> ToolChoice:
        if data["type"] == "tool" and not data.get("name"):
            raise ValidationError("Name the tool that must be used.", "name")
        return ToolChoice(**data)


class ThinkingSchema(Lenient):
    type = fields.String()
    display = fields.String()
    budget_tokens = Count()


class MessagesSchema(Lenient):
    model = validation.model_field()
    messages = Prechecked(required=True, validate=validate.Length(1, validation.MOST_MESSAGES))
    system = Prechecked()
    tools = Prechecked()
    output_config = Prechecked()
    output_format = Prechecked()
    max_tokens = validation.max_tokens_field()
    stream = Flag()
    temperature = fields.Float()
    top_p = fields.Float()
    top_k = Count()
    stop_sequences = StopList()
    tool_choice = fields.Nested(ToolChoiceSchema)
    thinking = fields.Nested(ThinkingSchema)


def parse(body: bytes, headers: Mapping[str, str], cache: CachingReader | None = None) -> Request:
    given = (cache and cache.read("messages", field_decoder(_BODY))) or validation.decode_body(body, _BODY)
    checked, user = validation.load_body(MessagesSchema, given), value_at(given, "metadata.user_id")
    config, old_format = checked.pop("output_config", OutputConfig()), checked.pop("output_format", None)
    format = config.format or old_format
    # A cap of 0 only warms the cache. With nothing marked for the cache, it is a client's "not set".
    if checked.get("max_tokens") == 0 and b'"cache_control"' not in body:
        del checked["max_tokens"]
    return Request(
        "messages",
        sampling=sampling_of(checked),
        **jsontext.without(checked, *SAMPLING),
        effort=str(config.effort)[:64] if config.effort else None,
        output_schema=format.schema.copy() if format else None,
        caches_all=bool(given.get("cache_control")),
        user=_person(user) if isinstance(user, str) else None,
        original=Original(
            body,
            {"anthropic-beta": headers.get("anthropic-beta", "")},
            frozenset(untranslatable(given)),
            cache.fields if cache else None,
        ),
    )


def _person(user_id: str) -> str:
    """Claude Code's is JSON that names the session too, which would make each session another user."""
    if user_id.startswith("{") and len(user_id) < 1000:
        with contextlib.suppress(jsontext.BadJson):
            named = jsontext.decode(user_id.encode(), jsontext.ANY)
            return str(named.get("account_uuid") or named.get("device_id") or user_id)
    return user_id


def conversation_start(request: Request) -> tuple[bytes, bool]:
    texts = [block.text or "" for block in request.messages[0].blocks()]
    return jsontext.encode(texts), not any(turn.role == "assistant" for turn in request.messages)


def writer(request: Request, generation_id: str, model: str) -> MessageStreamWriter | MessageWriter:
    return (MessageStreamWriter if request.stream else MessageWriter)(generation_id, model)


def schemas() -> Json:
    from gateway.apis.messages.openapi import SCHEMAS  # imported late: few workers ever need apispec

    return SCHEMAS
