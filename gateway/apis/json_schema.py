"""Fits a JSON Schema to what a back end takes."""

from collections.abc import Collection
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.config import Profile
from gateway.errors import InvalidRequest

_HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_HOLDS_DATA = ("const", "default", "enum", "examples", "required")


def parsed(schema: Raw) -> dict[str, Any]:
    try:
        return dict(jsontext.decode(schema, jsontext.ANY))
    except jsontext.BadJson as error:
        raise InvalidRequest(f"A JSON Schema cannot be read: {error}.") from None


def fitted(schema: Raw, profile: Profile) -> Raw:
    """Most schemas need nothing, and pass unparsed."""
    if not (profile.schema_needs_properties or profile.schema_drop):
        return schema
    text = bytes(schema)
    if profile.schema_needs_properties and b'"properties"' not in text:
        text = jsontext.encode({"type": "object"} | parsed(schema) | {"properties": {}})
    if any(b'"%b"' % keyword.encode() in text for keyword in profile.schema_drop):
        text = jsontext.encode(_without(parsed(Raw(text)), profile.schema_drop))
    return Raw(text)


def _without(schema: Any, keywords: Collection[str]) -> Any:
    if isinstance(schema, list):
        return [_without(inner, keywords) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    checkpoint()
    kept = {}
    for keyword, value in schema.items():
        if keyword in keywords:
            continue
        if keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):  # a property may be named `format`
            kept[keyword] = {name: _without(inner, keywords) for name, inner in value.items()}
        else:
            kept[keyword] = value if keyword in _HOLDS_DATA else _without(value, keywords)
    return kept


def can_be_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only in strict mode, which refuses open objects and optional properties."""
    if isinstance(schema, list):
        return all(map(can_be_strict, schema))
    if not isinstance(schema, dict):
        return True
    checkpoint()
    if schema.get("type") == "object":
        properties, required = schema.get("properties"), schema.get("required")
        if not (isinstance(properties, dict) and isinstance(required, list)):
            return False
        if schema.get("additionalProperties") is not False or properties.keys() - map(str, required):
            return False
    return all(map(can_be_strict, schema.values()))
