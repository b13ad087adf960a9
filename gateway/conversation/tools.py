"""What kind of tool a definition is, and its schema and description where those are built in."""

from importlib import resources

import msgspec
from msgspec import Raw

from gateway.conversation.blocks import Tool, has_text, present, text_of

_NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')
_USUAL_SEARCHES = 10
_CLIENT_RUN = ("computer", "browser")  # without a schema that we know, but no server tool either
_EDITORS_WITH_UNDO = ("text_editor_20241022", "text_editor_20250124")


class _BuiltIn(msgspec.Struct):
    description: str
    parameters: Raw


_BUILT_IN = msgspec.json.decode(
    resources.files(__package__).joinpath("builtin_tools.json").read_bytes(), type=dict[str, _BuiltIn]
)


def _built_in(tool: Tool) -> _BuiltIn | None:
    kind = tool.type or ""
    return _BUILT_IN.get("str_replace_editor" if kind in _EDITORS_WITH_UNDO else kind.rpartition("_")[0])


def is_callable(tool: Tool) -> bool:
    return bool(
        tool.name and (tool.type in (None, "custom") or present(tool.input_schema) or _built_in(tool))
    )


def is_server_tool(tool: Tool) -> bool:
    return not is_callable(tool) and not (tool.type or "").startswith(_CLIENT_RUN)


def search_bound(asked: object) -> int:
    """How many web searches one request may run."""
    return asked if isinstance(asked, int) and asked > 0 else _USUAL_SEARCHES


def parameters(tool: Tool) -> Raw:
    if present(tool.input_schema):
        return tool.input_schema
    return built_in.parameters if (built_in := _built_in(tool)) else _NO_PARAMETERS


def description(tool: Tool) -> str:
    if has_text(tool.description):
        return text_of(tool.description)
    return built_in.description if (built_in := _built_in(tool)) else f"The {tool.name} tool."
