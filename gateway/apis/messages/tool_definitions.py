"""A tool of any API as the Messages API defines one."""

from msgspec import Raw

from gateway import jsontext
from gateway.apis import json_schema, tools
from gateway.config import Profile
from gateway.conversation.blocks import Tool
from gateway.jsontext import Json


def definition(name: str, tool: Tool, profile: Profile) -> Json:
    function = tools.as_function(name, tool, profile)
    return {
        "name": name,
        "description": function["description"],
        "input_schema": _as_object(function["parameters"]),
    } | ({"strict": True} if function.get("strict") else {})


def _as_object(schema: Raw) -> Raw:
    """The API wants `type: object` at the top, and no choice of schemas there."""
    fields = json_schema.parsed(schema)
    if fields.get("type") == "object" and not json_schema.has_choice(fields):
        return schema
    return Raw(jsontext.encode(json_schema.as_one_object(fields)))
