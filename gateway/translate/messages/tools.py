"""Tool definitions as functions, under names and ids that the back end takes."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from importlib import resources

import msgspec
from msgspec import Raw

from gateway.config import Profile
from gateway.translate.messages import json_schema
from gateway.translate.messages.blocks import Tool, has_text, present, text_of
from gateway.translate.terms import Json, Plan

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')
_CLIENT_RUN = ("computer", "browser")  # without a schema that we know, but no server tool either
_EDITORS_WITH_UNDO = ("text_editor_20241022", "text_editor_20250124")


class _BuiltIn(msgspec.Struct):
    description: str
    parameters: Raw


_BUILT_IN = msgspec.json.decode(
    resources.files(__package__).joinpath("builtin_tools.json").read_bytes(), type=dict[str, _BuiltIn]
)


def backend_name(name: str) -> str:
    """The name itself, or an alias that depends on nothing else and so is the same in every turn."""
    if _NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    shortened = plain if len(plain) <= 55 else f"{plain[:20]}_{plain[-34:]}"  # MCP names differ at the end
    return f"{shortened}_{_digest(name)[:8]}"


def backend_id(id: str, profile: Profile) -> str:
    if profile.tool_ids == "exactly_9":
        return _digest(id)[:9]
    return _digest(id)[:40] if profile.tool_ids == "max_40" and len(id) > 40 else id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _built_in(tool: Tool) -> _BuiltIn | None:
    kind = tool.type or ""
    return _BUILT_IN.get("str_replace_editor" if kind in _EDITORS_WITH_UNDO else kind.rpartition("_")[0])


def is_callable(tool: Tool) -> bool:
    return bool(
        tool.name and (tool.type in (None, "custom") or present(tool.input_schema) or _built_in(tool))
    )


def is_server_tool(tool: Tool) -> bool:
    return not is_callable(tool) and not (tool.type or "").startswith(_CLIENT_RUN)


def parameters(tool: Tool) -> Raw:
    if present(tool.input_schema):
        return tool.input_schema
    return built_in.parameters if (built_in := _built_in(tool)) else _NO_PARAMETERS


def description(tool: Tool) -> str:
    if has_text(tool.description):
        return text_of(tool.description)
    return built_in.description if (built_in := _built_in(tool)) else f"The {tool.name} tool."


def offered(tools: Sequence[Tool], referenced: Iterable[str], plan: Plan) -> dict[str, Tool]:
    """The tools to send, by the back end's name for each. Loaded ones come last, to keep the prefix."""
    # Anthropic's own search tool would load deferred tools; here nothing can, so none is deferred.
    searches = any((tool.type or "").startswith("tool_search") for tool in tools)
    ready: dict[str, Tool] = {}
    deferred: dict[str, Tool] = {}
    for tool in tools:
        if tool.name and is_callable(tool):
            (deferred if tool.defer_loading and not searches else ready)[tool.name] = tool
        else:
            plan.left_out.add(f"tool:{tool.name or tool.type}")
    ready |= {name: deferred[name] for name in referenced if name in deferred}
    return {backend_name(name): tool for name, tool in ready.items()}


def as_function(name: str, tool: Tool, profile: Profile) -> Json:
    schema = json_schema.fitted(parameters(tool), profile)
    described = tool.description if has_text(tool.description) else description(tool)
    function: Json = {"name": name, "description": described, "parameters": schema}
    if tool.strict and json_schema.can_be_strict(json_schema.parsed(schema)):
        function["strict"] = True
    return {"type": "function", "function": function}
