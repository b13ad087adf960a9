"""Fits a JSON Schema to what a back end takes."""

import itertools
from collections.abc import Collection
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.config import Profile
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

ANY_OBJECT = Raw(b'{"type":"object"}')

_HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_COMBINERS = ("allOf", "anyOf", "oneOf")
_HOLDS_DATA = ("const", "default", "enum", "examples", "required")
_MOST_INLINED = 4  # times a schema's own size: references can multiply it without end

# Without these a schema allows more, but still describes the same fields.
DISPENSABLE = frozenset(
    {"$comment", "$id", "$schema", "$ref", "additionalProperties", "const", "contains", "default", "title"}
    | {"contentEncoding", "contentMediaType", "dependentRequired", "dependentSchemas", "deprecated"}
    | {"examples", "exclusiveMaximum", "exclusiveMinimum", "format", "maxItems", "maxLength", "maximum"}
    | {"maxProperties", "minItems", "minLength", "minProperties", "minimum", "multipleOf", "pattern"}
    | {"patternProperties", "prefixItems", "propertyNames", "readOnly", "unevaluatedProperties"}
    | {"uniqueItems", "writeOnly"}
)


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
        text = jsontext.encode(mended(parsed(Raw(text)), profile.schema_drop)[0])
    return Raw(text)


def mended(schema: Any, refused: Collection[str]) -> tuple[Any, set[str]]:
    """The schema without some keywords and shapes, and which of them it had.

    The shapes are `bare_array`, `bare_object`, `enum_of_values`, `type_list` and `top_level_union`.
    """
    if not isinstance(schema, dict):
        return schema, set()
    mender = _Mender(schema, refused)
    schema = mender.mend(schema)
    if has_choice(schema) and mender.refuses("top_level_union"):
        schema = as_one_object(schema)
    return schema, mender.found


def has_choice(schema: Json) -> bool:
    return any(isinstance(schema.get(keyword), list) for keyword in _COMBINERS)


def as_one_object(schema: Json) -> Json:
    """A choice among objects becomes one object with the properties of all."""
    choices = [schema[keyword] for keyword in _COMBINERS if isinstance(schema.get(keyword), list)]
    properties: Json = {}
    for option in itertools.chain(*choices, [schema]):
        if isinstance(option, dict) and isinstance(option.get("properties"), dict):
            properties |= option["properties"]
    return jsontext.without(schema, *_COMBINERS) | {"type": "object", "properties": properties}


class _Mender:
    def __init__(self, root: dict[str, Any], refused: Collection[str]) -> None:
        self.found: set[str] = set()
        self._root, self._refused = root, refused
        self._inlining: list[str] = []
        self._room = _MOST_INLINED * len(jsontext.encode(root)) if "$ref" in refused else 0

    def mend(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self.mend(inner) for inner in schema]
        if not isinstance(schema, dict):
            return schema
        checkpoint()
        kept = self._referred(schema["$ref"]) if "$ref" in schema and self.refuses("$ref") else {}
        for keyword, value in schema.items():
            if self.refuses(keyword):
                kept |= {"enum": [value]} if keyword == "const" else {}
            elif keyword in ("$defs", "definitions") and self.refuses("$ref"):
                continue
            elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):  # one may be named `format`
                kept[keyword] = {name: self.mend(inner) for name, inner in value.items()}
            else:
                kept[keyword] = value if keyword in _HOLDS_DATA else self.mend(value)
        values = kept.get("enum")
        has_values = isinstance(values, list) and not all(isinstance(value, str) for value in values)
        if has_values and self.refuses("enum_of_values"):
            choices = jsontext.encode(kept.pop("enum")).decode()
            kept["description"] = f"{kept.get('description', '')} One of {choices}.".lstrip()
        if isinstance(types := kept.get("type"), list) and self.refuses("type_list"):
            kept["type"] = next((each for each in types if each != "null"), "string")
        if kept.get("type") == "array" and "items" not in kept and self.refuses("bare_array"):
            kept["items"] = {}
        is_bare = not isinstance(kept.get("properties"), dict)  # PHP writes an empty object as []
        if kept.get("type") == "object" and is_bare and self.refuses("bare_object"):
            kept["properties"] = {}
        return kept

    def refuses(self, what: str) -> bool:
        if is_refused := what in self._refused:
            self.found.add(what)
        return is_refused

    def _referred(self, reference: Any) -> dict[str, Any]:
        """What a local reference stands for. Where it leads back to itself, anything is allowed."""
        is_local = isinstance(reference, str) and reference.startswith("#/")
        if not is_local or reference in self._inlining or self._room <= 0:
            return {}
        target: Any = self._root
        for name in reference[2:].split("/", 16):
            target = target.get(name) if isinstance(target, dict) else None
        self._room -= len(jsontext.encode(target))
        self._inlining.append(reference)
        inlined = self.mend(target)
        self._inlining.pop()
        return inlined if isinstance(inlined, dict) else {}


def as_format(schema: Raw, profile: Profile) -> Json | None:
    """An output format as OpenAI's two APIs describe it, or None if the model must be told in words."""
    if profile.response_format == "json_object":
        return None
    schema = fitted(schema, profile)
    return {"name": "answer", "schema": schema} | ({"strict": True} if can_be_strict(parsed(schema)) else {})


def in_words(schema: Raw) -> str:
    return f"Answer with only JSON that fits this schema: {jsontext.compact(schema)}"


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
