"""A client's function, custom and namespaced tools as the plain functions that every back end has."""

import copy
from typing import Any

import msgspec
from msgspec import Raw

from gateway import jsontext
from gateway.apis.content import GAP
from gateway.apis.responses.body import Callee, Domains, ToolDefinition, decode_field
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Tool, has_text, present, text_of
from gateway.conversation.request import ToolChoice
from gateway.errors import InvalidRequest

WEB_SEARCH, TOOL_SEARCH = "web_search", "tool_search"

_CALLS = {"function": "function_call", "custom": "custom_tool_call"}
_DOMAINS = msgspec.json.Decoder(Domains)
_LONGEST_NAMESPACE = 256  # it is repeated in the name of each of its tools
_TAKES_TEXT = Raw(
    b'{"type":"object","properties":{"input":{"type":"string","description":"The tool\'s input, as plain '
    b'text."}},"required":["input"],"additionalProperties":false}'
)


def flat_name(namespace: object, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


class Toolset:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.callees: dict[str, Callee] = {}
        self.has_offline_search = False

    def copy(self) -> "Toolset":
        other = copy.copy(self)
        other.tools, other.callees = dict(self.tools), dict(self.callees)
        return other

    def read(self, field: str, definitions: list[ToolDefinition]) -> "Toolset":
        checkpoint()
        for at, definition in enumerate(definitions):
            try:
                self._add(definition)
            except ValueError as error:
                raise InvalidRequest(
                    f"{field}.{at}: {error}.".replace("input_schema", "parameters")
                ) from None
        return self

    def choose(self, given: Any, *, is_single: bool) -> ToolChoice | None:
        """Reads `tool_choice`, which may also narrow the tools."""
        match given:
            case None:
                return ToolChoice("auto", None, True) if is_single else None
            case "none" | "auto" | "required":
                return ToolChoice("any" if given == "required" else given, None, is_single)
            case {"type": "allowed_tools", "tools": list(allowed)}:
                self._narrow({_named(each) for each in allowed})
                return self.choose(
                    "required" if given.get("mode") == "required" else "auto", is_single=is_single
                )
        return ToolChoice("tool", _named(given), is_single)

    def _narrow(self, names: set[str]) -> None:
        namespaced = {flat for flat, callee in self.callees.items() if callee.namespace in names}
        self.tools = {
            name: tool for name, tool in self.tools.items() if tool.name in names or name in namespaced
        }

    def _add(self, definition: ToolDefinition, namespace: str | None = None, preface: str = "") -> None:
        checkpoint()
        kind = definition.type
        if kind in ("function", "custom"):
            self._add_callable(definition, Callee(_CALLS[kind], definition.name or "", namespace), preface)
        elif kind == TOOL_SEARCH and definition.execution == "client":
            self._add_callable(definition, Callee("tool_search_call", TOOL_SEARCH), preface)
        elif kind == "namespace" and not namespace:
            if not 0 < len(definition.name or "") <= _LONGEST_NAMESPACE:
                raise ValueError(f"A namespace needs a name of at most {_LONGEST_NAMESPACE} characters")
            for at, inner in enumerate(definition.tools or ()):
                self._add(inner, definition.name, "" if at else _description(definition))
        elif not kind.startswith(WEB_SEARCH):
            self.tools[f"responses:{kind}"] = Tool(kind, f"responses:{kind}")
        elif definition.external_web_access is False:
            self.has_offline_search = True
        else:
            self.tools.setdefault(WEB_SEARCH, _web_search(definition))

    def _add_callable(self, definition: ToolDefinition, callee: Callee, preface: str) -> None:
        if not callee.name:
            raise ValueError("A tool needs a name")
        name = flat_name(callee.namespace, callee.name)
        if self.callees.setdefault(name, callee) != callee:
            raise ValueError(f"Two tools would both be named {name}")
        is_custom, described = definition.type == "custom", definition.description
        if preface or is_custom:
            texts = [preface, _description(definition), _grammar(definition.format)]
            described = Raw(jsontext.encode(jsontext.join(texts, GAP)))
        schema = _TAKES_TEXT if is_custom else definition.parameters
        self.tools[name] = Tool(name, None, described, schema, definition.strict)


def _description(definition: ToolDefinition) -> str:
    return text_of(definition.description) if has_text(definition.description) else ""


def _grammar(format: Any) -> str:
    match format:
        case {"definition": str(grammar), "syntax": str(syntax)}:
            return f"The text in `input` must follow this {syntax} grammar:\n{grammar}"
    return ""


def _web_search(definition: ToolDefinition) -> Tool:
    filters = (
        decode_field("filters", definition.filters, _DOMAINS) if present(definition.filters) else Domains()
    )
    return Tool(WEB_SEARCH, "web_search_20250305", allowed_domains=filters.allowed_domains or None)


def _named(choice: Any) -> str:
    checkpoint()
    match choice:
        case {"type": "function" | "custom" | "namespace", "name": str(name)}:
            return flat_name(choice.get("namespace"), name)
        case {"type": str(kind)} if kind not in _CALLS:
            return WEB_SEARCH if kind.startswith(WEB_SEARCH) else kind
    raise InvalidRequest(
        "tool_choice: Must be none, auto, required, or an object with a tool's type and name."
    )
