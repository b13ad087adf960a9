"""What Anthropic's servers do to a Messages request before its model reads it, for other back ends."""

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from gateway.apis import validation
from gateway.apis.adjustments import value_at
from gateway.cached_list import resume
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Message, Tool, TurnBlock, has_text, present, text_of
from gateway.conversation.request import Request
from gateway.errors import InvalidRequest


class AnthropicOnly(TypedDict, total=False):
    """No other API has these fields."""

    billing_policy: Raw
    compaction: Raw
    container: Raw
    context_management: Raw
    diagnostics: Raw
    fallback_credit_token: Raw
    fallbacks: Raw
    inference_geo: Raw
    mcp_servers: Raw
    resumption: Raw
    safeguards: Raw
    server_timeout_minutes: Raw
    service_tier: Raw
    speed: Raw
    thread: Raw


# Without what one of these asks for, the answer would be to another question.
_REFUSED = {
    "thread.previous_message_id": "this gateway stores no conversations. Send the whole history.",
    "resumption.token": "this gateway stores no turns to resume. Send the whole history.",
    "compaction": "this model's back end cannot compact. Ask the model for a summary instead.",
}
_NO_DIRECTIVES: frozenset[int] = frozenset()
_TOOL_CHANGES = ("tool_addition", "tool_removal")


class _ChangedTool(Struct):
    type: str
    name: str | None = None
    definition: Tool | None = None


class _ToolChange(Struct):
    type: str
    tool: _ChangedTool


_TOOL, _CHANGES = msgspec.json.Decoder(_ChangedTool), msgspec.json.Decoder(list[_ToolChange])


def untranslatable(body: Mapping[str, Any]) -> Iterator[str]:
    """The fields of a parsed body that only a Messages back end can honour."""
    for name in AnthropicOnly.__optional_keys__.intersection(body):
        if present(body[name]):
            yield next(
                (path for path in _REFUSED if path.startswith(name) and value_at(body, path) is not None),
                name,
            )
    if (config := body.get("output_config")) and config.task_budget:
        yield "output_config.task_budget"
    if isinstance(thinking := body.get("thinking"), dict):
        yield from (f"thinking.{name}" for name in ("budget_tokens", "block_binding") if thinking.get(name))
        if thinking.get("type") not in (None, "enabled", "adaptive", "disabled"):
            yield "thinking"
        if thinking.get("display") not in (None, "summarized", "omitted"):
            yield "thinking.display"


def translate(request: Request) -> Request:
    left_out = request.original.untranslatable if request.original else frozenset()
    if refused := left_out & _REFUSED.keys():
        raise InvalidRequest(f"{min(refused)}: {_REFUSED[min(refused)]}")
    request = replace(request, original=None, left_out=request.left_out | left_out)
    turns = request.messages

    def found(before: frozenset[int], start: int, end: int) -> frozenset[int]:
        return before.union(_directives(turns[start:end], start))

    if directives := found(*resume(turns, "directives", _NO_DIRECTIVES, found), len(turns)):
        _follow(directives, request)
    return request


def _directives(turns: list[Message], first: int) -> Iterator[int]:
    """Where the turns are that change the request itself. A compaction block is the first of its turn."""
    for at, turn in enumerate(turns, first):
        content = turn.content
        if turn.role != "system":
            if isinstance(content, list) and content and content[0].type == "compaction":
                yield at
        elif (
            turn.clear_at
            or turn.output_config
            or (isinstance(content, list) and any(block.type in _TOOL_CHANGES for block in content))
        ):
            yield at


def _follow(directives: frozenset[int], request: Request) -> None:
    tools = _ToolSet(request)
    last_user = max((at for at, turn in enumerate(request.messages) if turn.role == "user"), default=0)
    turns: list[Message] = []
    for at, turn in enumerate(request.messages):
        checkpoint()
        if at not in directives:
            turns.append(turn)
            continue
        blocks = turn.blocks()
        if turn.role == "system":
            request.effort = (turn.output_config and turn.output_config.effort) or request.effort
            kept = [block for block in blocks if not tools.follow(block)]
            if kept and not (turn.clear_at == "next_user_message" and at < last_user):
                turns.append(Message(kept, "system"))
            continue
        compaction, *rest = blocks
        if has_text(compaction.content):  # it stands for all that came before; without text, it failed
            summary = f"[Summary of the conversation so far]\n{text_of(compaction.content)}"
            turns = [Message(summary, "user")]
            tools.restart(compaction.tool_changes)
        turns += [Message(rest, turn.role)] if rest else []
    if not turns:
        raise InvalidRequest("messages: every turn is empty.")
    request.messages, request.tools = turns, tools.offered()


class _ToolSet:
    """The tools, as a conversation adds and removes them. Added ones come last, to keep the prefix."""

    def __init__(self, request: Request) -> None:
        self._declared = {tool.name or str(at): tool for at, tool in enumerate(request.tools)}
        self._changed: dict[str, Tool | None] = {}
        self._defined: dict[str, Tool] = {}

    def follow(self, block: TurnBlock) -> bool:
        """Returns whether the block was a change that could be made."""
        if block.type not in _TOOL_CHANGES or not present(block.tool):
            return False
        return self._change(block.type, validation.decode_body(block.tool, _TOOL))

    def restart(self, changes: Raw) -> None:
        if present(changes):
            self._changed = {}
            for change in validation.decode_body(changes, _CHANGES):
                self._change(change.type, change.tool)

    def offered(self) -> list[Tool]:
        unchanged = [tool for name, tool in self._declared.items() if name not in self._changed]
        return [*unchanged, *filter(None, self._changed.values())]

    def _change(self, kind: str, named: _ChangedTool) -> bool:
        checkpoint()
        if named.definition and named.definition.name:
            self._defined[named.definition.name] = named.definition
        name = (named.definition.name if named.definition else named.name) or ""
        tool = self._defined.get(name) or self._declared.get(name)
        if not tool or named.type.startswith("mcp_"):
            return False
        is_added = kind == "tool_addition"
        self._changed[name] = msgspec.structs.replace(tool, defer_loading=None) if is_added else None
        return True
