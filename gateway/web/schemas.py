"""What requests must look like."""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec
from marshmallow import EXCLUDE, Schema, ValidationError, fields, post_load, pre_load, validate

from gateway import jsontext
from gateway.accounts.clock import parse_moment
from gateway.accounts.reports import GROUPS
from gateway.config.fields import problems
from gateway.errors import InvalidRequest
from gateway.translate.chat.request import ChatRequest
from gateway.translate.messages.blocks import BODY
from gateway.translate.messages.request import MessagesRequest, ToolChoice

_MOST_MESSAGES = 100_000
_MOST_PROBLEMS = 5


class Lenient(Schema):
    """Unknown fields are passed over, and null means absent."""

    class Meta:
        unknown = EXCLUDE

    @pre_load
    def drop_nulls(self, data: Any, **_: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Parsed(fields.Raw):
    """Checked, block by block, while the JSON was parsed: a nested schema would cost more than the rest."""


class Flag(fields.Boolean):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise self.make_error("invalid")
        return value


class Count(fields.Integer):
    """A whole number, even if written as 1024.0."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> int:
        number = float(bytes(value)) if isinstance(value, msgspec.Raw) else value
        if not (type(number) is int or (isinstance(number, float) and number.is_integer())):
            raise self.make_error("invalid")
        return int(number)


class ChatMessages(fields.Raw):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, list):
            raise ValidationError("Not a list.")
        for at, message in enumerate(value):
            if not isinstance(message, dict) or not isinstance(message.get("role"), str):
                raise ValidationError({str(at): ["Must be an object with a role."]})
        return value


class Moment(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return parse_moment(value)
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


def _model() -> fields.String:
    return fields.String(validate=validate.Length(max=256))


def _max_tokens() -> Count:
    return Count(validate=validate.Range(min=0))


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


class MessagesSchema(Lenient):
    model = _model()
    messages = Parsed(required=True, validate=validate.Length(1, _MOST_MESSAGES))
    system = Parsed()
    tools = Parsed()
    output_config = Parsed()
    output_format = Parsed()
    max_tokens = _max_tokens()
    stream = Flag()
    temperature = fields.Float()
    top_p = fields.Float()
    top_k = Count()
    stop_sequences = fields.List(
        fields.String(validate=validate.Length(max=1024)), validate=validate.Length(max=256)
    )
    tool_choice = fields.Nested(ToolChoiceSchema)
    thinking = fields.Nested(ThinkingSchema)

    @post_load
    def build(self, data: dict[str, Any], **_: Any) -> MessagesRequest:
        return MessagesRequest(**data)


class StreamOptionsSchema(Lenient):
    include_usage = Flag()


class ChatSchema(Lenient):
    model = _model()
    messages = ChatMessages(required=True, validate=validate.Length(1, _MOST_MESSAGES))
    max_tokens = _max_tokens()
    max_completion_tokens = _max_tokens()
    stream = Flag()
    stream_options = fields.Nested(StreamOptionsSchema)
    n = Count(validate=validate.Range(1, 128))

    @post_load(pass_original=True)
    def build(self, data: dict[str, Any], original: dict[str, Any], **_: Any) -> ChatRequest:
        return ChatRequest(
            data["messages"],
            data.get("model"),
            data.get("max_completion_tokens") or data.get("max_tokens"),
            data.get("stream", False),
            choices=data.get("n", 1),
            wants_usage=data.get("stream_options", {}).get("include_usage", False),
            other_fields={k: v for k, v in original.items() if k not in self.fields and v is not None},
        )


_CHAT_SCHEMA = ChatSchema()


class ModelsQuery(Lenient):
    limit = fields.Integer(validate=validate.Range(1, 1000))
    after_id = fields.String()
    before_id = fields.String()


class UsageQuery(Lenient):
    since = Moment()
    until = Moment()
    by = fields.String(load_default="model", validate=validate.OneOf(GROUPS))


def load(schema: Schema, data: Mapping[str, Any]) -> Any:
    try:
        return schema.load(data)
    except ValidationError as error:
        found = [f"{path or 'body'}: {why}" for path, why in problems(error.messages)]
        raise InvalidRequest(" ".join(found[:_MOST_PROBLEMS])) from None


def load_messages(body: bytes) -> MessagesRequest:
    data = _decoded(body, BODY)
    request: MessagesRequest = load(_messages_schema(frozenset(data)), data)
    return request


def load_chat(body: bytes) -> ChatRequest:
    request: ChatRequest = load(_CHAT_SCHEMA, _decoded(body, jsontext.ANY))
    return request


@functools.lru_cache(maxsize=256)
def _messages_schema(present: frozenset[str]) -> MessagesSchema:
    """marshmallow takes about as long over an absent field as over one that is there."""
    return MessagesSchema(only=present | {"messages"})


def _decoded(body: bytes, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        return jsontext.decode(body, decoder)
    except jsontext.BadJson as error:
        why, at, path = str(error).rpartition(" - at `$")
        if not at:
            raise InvalidRequest(f"The body is not a valid request: {path}.") from None
        dotted = path.rstrip("`").replace("[", ".").replace("]", "").lstrip(".")
        raise InvalidRequest(f"{dotted}: {why}.") from None
