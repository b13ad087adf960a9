"""JSON Schemas for the OpenAPI document: written out, or derived from what checks a request."""

from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from marshmallow import Schema, fields
from msgspec import inspect

from gateway.jsontext import Json

TEXT, WHOLE, FLAG, ANY_OBJECT = (
    {"type": "string"},
    {"type": "integer"},
    {"type": "boolean"},
    {"type": "object"},
)

_PLAIN_TYPES: dict[type, Json] = {
    inspect.StrType: TEXT,
    inspect.IntType: WHOLE,
    inspect.BoolType: FLAG,
    inspect.DictType: ANY_OBJECT,
    inspect.NoneType: {"type": "null"},
    inspect.RawType: {},
    inspect.AnyType: {},
}


def object_of(optional: Json | None = None, /, **required: Json) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def one_of(*values: str) -> Json:
    return TEXT | {"enum": list(values)}


def or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


OPENAI_ERROR = object_of(
    error=object_of(message=TEXT, type=TEXT, param=or_null(TEXT), code=or_null(TEXT)), request_id=TEXT
)


def of_request(schema: type[Schema], prechecked: Json) -> Json:
    """A body's schema, in which null means absent. `prechecked` describes its `fields.Raw`."""
    plugin: Any = MarshmallowPlugin(schema_name_resolver=lambda _: "")
    APISpec("", "", "3.1.0", [plugin])

    def describe(converter: object, field: fields.Field[Any], ret: Json) -> Json:
        if field.name in prechecked and isinstance(field.parent, schema):
            if "maxLength" in ret:  # apispec takes a length for a string's unless it knows of a list
                ret["minItems"], ret["maxItems"] = ret.pop("minLength", 0), ret.pop("maxLength")
            return dict(prechecked[field.name])
        is_optional = isinstance(field.parent, Schema) and not field.required
        return {"type": [ret["type"], "null"]} if is_optional and "type" in ret else {}

    plugin.converter.add_attribute_function(describe)
    described: Json = plugin.converter.schema2jsonschema(schema())
    return described


def of_type(info: inspect.Type, structs: Json) -> Json:
    """Adds the structs that it meets to `structs`. msgspec.json.schema fails on a default that is a Raw."""
    match info:
        case inspect.StructType(cls=cls, fields=members):
            if (name := cls.__name__) not in structs:
                structs[name] = {}  # a block may hold blocks
                structs[name] = object_of(
                    {m.name: of_type(m.type, structs) for m in members if not m.required},
                    **{m.name: of_type(m.type, structs) for m in members if m.required},
                )
            return named(name)
        case inspect.Metadata(extra_json_schema=dict(described)):
            return described
        case inspect.UnionType(types=types):
            return {"anyOf": [of_type(one, structs) for one in types]}
        case inspect.ListType(item_type=item):
            return list_of(of_type(item, structs))
    return _PLAIN_TYPES[type(info)]
