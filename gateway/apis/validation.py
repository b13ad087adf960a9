"""Checks a request's body: msgspec its bulky parts while it parses them, marshmallow the other fields."""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec
from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from gateway import jsontext
from gateway.config.fields import problems
from gateway.errors import InvalidRequest

MOST_MESSAGES = 100_000
_MOST_FIELDS = 1000
_MOST_SHORT_TEXTS, _LONGEST_SHORT_TEXT = 256, 1024
_MOST_PROBLEMS = 5


class Lenient(Schema):
    """Unknown fields are passed over, and null means absent."""

    class Meta:
        unknown = EXCLUDE

    def load(self, data: Any, **options: Any) -> Any:
        if isinstance(data, dict):
            if len(data) > _MOST_FIELDS:
                raise ValidationError(f"Has more than {_MOST_FIELDS} fields.")
            data = {name: value for name, value in data.items() if value is not None}
        return super().load(data, **options)


class Prechecked(fields.Raw):
    """Checked while the JSON was parsed: a nested schema would cost more than the rest of the request."""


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


class Number(fields.Float):
    """Also a fraction that `jsontext.ANY` has left as it was written."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float:
        return super()._deserialize(
            bytes(value) if isinstance(value, msgspec.Raw) else value, *args, **kwargs
        )


class ShortTexts(fields.List[str]):
    def __init__(self) -> None:
        item = fields.String(validate=validate.Length(max=_LONGEST_SHORT_TEXT))
        super().__init__(item, validate=validate.Length(max=_MOST_SHORT_TEXTS))

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[str | None]:
        if isinstance(value, list):
            self._validate(value)  # before its items, of which there may be a million
        return super()._deserialize(value, *args, **kwargs)


class StopList(ShortTexts):
    def __init__(self, *, or_one: bool = False) -> None:
        super().__init__()
        self._or_one = or_one

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[str | None]:
        given = [value] if self._or_one and isinstance(value, str) else value
        return [stop for stop in dict.fromkeys(super()._deserialize(given, *args, **kwargs)) if stop]


def model_field() -> fields.String:
    return fields.String(validate=validate.Length(max=256))


def max_tokens_field() -> Count:
    return Count(validate=validate.Range(min=0))


def load(schema: Schema, data: Mapping[str, Any]) -> Any:
    try:
        return schema.load(data)
    except ValidationError as error:
        found = [f"{path or 'body'}: {why}" for path, why in problems(error.messages)]
        raise InvalidRequest(" ".join(found[:_MOST_PROBLEMS])) from None


def load_body(schema: type[Schema], data: Any) -> dict[str, Any]:
    """Like `load`, but quicker: marshmallow takes as long over an absent field as over one that is there."""
    whole = _narrowed(schema, None)
    present = frozenset(whole.fields.keys() & data.keys()) if isinstance(data, dict) else None
    loaded: dict[str, Any] = load(_narrowed(schema, present), data)
    return loaded


@functools.lru_cache(maxsize=256)
def _narrowed(schema: type[Schema], present: frozenset[str] | None) -> Schema:
    whole = schema()
    required = {name for name, field in whole.fields.items() if field.required}
    return whole if present is None else schema(only=present | required)


def decode_body(body: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        return jsontext.decode(body, decoder)
    except jsontext.BadJson as error:
        why, path = located(error)
        raise InvalidRequest(f"{path or 'The body is not a valid request'}: {why}.") from None


def located(error: jsontext.BadJson) -> tuple[str, str]:
    """What is wrong, and where: a path such as `messages.0.content`, or nothing."""
    why, at, path = str(error).rpartition(" - at `$")
    return (why, path.rstrip("`").replace("[", ".").replace("]", "").lstrip(".")) if at else (path, "")
