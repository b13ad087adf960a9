"""Which tools a back end of another API is offered, and under what names and ids."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Raw

from gateway import jsontext
from gateway.apis import json_schema
from gateway.apis.base import BackendRequest
from gateway.cached_list import recall, recall_list
from gateway.concurrency.fairness import checkpoint
from gateway.config import Profile
from gateway.conversation import tools
from gateway.conversation.blocks import Tool, has_text, present
from gateway.conversation.request import Request, ToolChoice
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# Gives a tool, under the back end's name for it, as its API defines one.
Define = Callable[[str, Tool, Profile], Json]


def backend_name(name: str) -> str:
    """The name itself, or an alias that depends on nothing else and so is the same in every turn."""
    if _NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    shortened = plain if len(plain) <= 55 else f"{plain[:20]}_{plain[-34:]}"  # MCP names differ at the end
    return f"{shortened}_{_digest(name)[:8]}"


def backend_id(id: str, profile: Profile, longest: int | None = None) -> str:
    if profile.tool_ids == "exactly_9":
        return _digest(id)[:9]
    longest = 40 if profile.tool_ids == "max_40" else longest
    return _digest(id)[:longest] if longest and len(id) > longest else id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def offer(request: Request, sent: BackendRequest) -> Mapping[str, Tool]:
    """The tools to send, by the back end's name for each. Loaded ones come last, to keep the prefix."""
    asked = [*request.tools], request.tool_choice or ToolChoice(), [*sent.referenced_tools]
    sent.tools, left_out = recall(request.tools, "offer", asked, lambda: _offered(*asked))
    sent.left_out |= left_out
    return sent.tools


def _offered(
    given: Sequence[Tool], choice: ToolChoice, referenced: Sequence[str]
) -> tuple[dict[str, Tool], set[str]]:
    """Also returns what is left out."""
    # Anthropic's own search tool would load deferred tools. Here nothing can, so none is deferred.
    loads_all = any((tool.type or "").startswith("tool_search") for tool in given)
    loads_all |= choice.type == "any" and all(tool.defer_loading for tool in given)
    ready: dict[str, Tool] = {}
    deferred: dict[str, Tool] = {}
    left_out = set()
    for tool in given:
        is_direct = not tool.allowed_callers or "direct" in tool.allowed_callers  # the others run code
        if tool.name and tools.is_callable(tool) and is_direct:
            (deferred if tool.defer_loading and not loads_all else ready)[tool.name] = tool
        else:
            left_out.add(f"tool:{tool.name or tool.type}")
    ready |= {name: deferred[name] for name in [*referenced, choice.name] if name and name in deferred}
    if choice.type == "tool" and given and all(tool.name != choice.name for tool in given):
        raise InvalidRequest(f"tool_choice.name: there is no tool named {choice.name!r} in tools.")
    return {backend_name(name): tool for name, tool in ready.items()}, left_out


def definitions(
    request: Request, offered: Mapping[str, Tool], profile: Profile, define: Define
) -> list[Json]:
    def compute() -> list[Json]:
        return [define(name, tool, profile) for name, tool in offered.items()]

    return recall_list(request.tools, "definitions", (define, profile, [*offered.items()]), compute)


def offer_functions(request: Request, sent: BackendRequest, define: Define) -> str | None:
    """Sets the fields that OpenAI's two APIs have in common. Returns the function that must be named."""
    choice, profile, named = request.tool_choice or ToolChoice(), sent.options.backend.profile, None
    if not (offered := offer(request, sent)):
        return None
    if request.tool_choice:
        sent.body["tool_choice"] = _CHOICES[choice.type]
    if choice.disable_parallel_tool_use:
        sent.body["parallel_tool_calls"] = False
    if choice.type == "tool" and (name := backend_name(choice.name or "")) in offered:
        if profile.forced_tool == "required":
            offered = {name: offered[name]}
        else:
            named = name
    sent.body["tools"] = definitions(request, offered, profile, define)
    return named


def as_function(name: str, tool: Tool, profile: Profile) -> Json:
    checkpoint()
    schema = json_schema.fitted(tools.parameters(tool), profile)
    described: str | Raw = tool.description if has_text(tool.description) else tools.description(tool)
    if present(tool.input_examples):
        examples = f"Examples of its input: {jsontext.compact(tool.input_examples)}"
        described = jsontext.join([described, examples], "\n\n")
    function: Json = {"name": name, "description": described, "parameters": schema}
    if tool.strict and json_schema.can_be_strict(json_schema.parsed(schema)):
        function["strict"] = True
    return function
