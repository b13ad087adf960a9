"""A forced tool call: whether it came, and how to get it as structured output when it did not."""

from collections.abc import Mapping

from msgspec import Raw, Struct, json

from gateway import jsontext
from gateway.translate.messages import json_schema, tools
from gateway.translate.messages.blocks import Tool
from gateway.translate.messages.content import GAP


class _Named(Struct):
    name: str
    arguments: Raw


class _Wrapped(Struct):
    call: _Named


_WRAPPED = json.Decoder(_Wrapped)
_MEMBERS = json.Decoder(dict[str, Raw])


def is_usable(tool: Tool, arguments: str) -> bool:
    """Whether these are arguments at all. Checking them against the schema is the client's part."""
    if (text := jsontext.compact_object(arguments.strip() or "{}")) is None:
        return False
    schema = json_schema.parsed(tools.parameters(tool))
    return text != "{}" or not schema.get("required" if arguments.strip() else "properties")


def schema(choices: Mapping[str, Tool]) -> Raw:
    if len(choices) == 1:
        return tools.parameters(*choices.values())
    options = []
    for at, (name, tool) in enumerate(choices.items()):
        own = jsontext.compact(tools.parameters(tool))
        moved = own.replace('"$ref":"#', f'"$ref":"#/properties/call/anyOf/{at}/properties/arguments')
        options.append(_closed_object(name={"type": "string", "enum": [name]}, arguments=Raw(moved)))
    return Raw(jsontext.encode(_closed_object(call={"anyOf": options})))


def _closed_object(**properties: object) -> dict[str, object]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def instruction(choices: Mapping[str, Tool]) -> str:
    listed = [
        f"{name}: {tools.description(tool)}\nIts arguments: {jsontext.compact(tools.parameters(tool))}"
        for name, tool in choices.items()
    ]
    if len(choices) == 1:
        return GAP.join(["Call this tool now. Answer with only its arguments, as a JSON object.", *listed])
    shape = '{"call": {"name": ..., "arguments": {...}}}'
    return GAP.join([f"Call one of these tools now. Answer with only JSON: {shape}", *listed])


def read_call(choices: Mapping[str, Tool], text: str) -> tuple[str, str] | None:
    """The name and arguments in an answer to `instruction`, if it is one."""
    try:
        if len(choices) == 1:
            name, arguments = next(iter(choices)), text
        else:
            call = jsontext.decode(text.encode(), _WRAPPED).call
            name, arguments = call.name, bytes(call.arguments).decode()
        given = jsontext.decode(arguments.encode(), _MEMBERS)
    except jsontext.BadJson:
        return None
    if name not in choices:
        return None
    # A back end that ignores the schema may answer with any object.
    required = json_schema.parsed(tools.parameters(choices[name])).get("required")
    complete = not isinstance(required, list) or all(str(member) in given for member in required)
    return (name, arguments) if complete else None
