"""Asks for thinking in a way that the model takes, and that the rest of the request allows."""

from collections.abc import Sequence
from typing import Any

from gateway.apis import effort
from gateway.apis.adjustments import opened, value_at
from gateway.apis.base import BackendRequest
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.request import SAMPLING, Request
from gateway.jsontext import without

_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 32_000}
_OTHER_KIND = {"adaptive": "enabled", "enabled": "adaptive"}


def ask(sent: BackendRequest, request: Request) -> None:
    """For a request that is translated."""
    profile, wanted = sent.options.backend.profile, effort.wanted(request)
    given = dict(request.thinking or {})
    if given.get("type") == "disabled" or wanted == effort.OFF:
        sent.body["thinking"] = {"type": "disabled"}
    elif wanted:
        # Servers that imitate the API know the older kind best.
        kind = "adaptive" if profile.is_anthropic and "budget_tokens" not in given else "enabled"
        sent.body["thinking"] = given | {"type": kind}
        if profile.is_anthropic:
            sent.body["thinking"].setdefault("display", "summarized")
    if request.effort and wanted and wanted != effort.OFF:
        if level := effort.nearest(wanted, profile.efforts):
            sent.body.setdefault("output_config", {})["effort"] = level
        else:
            sent.left_out.add("effort")


def fit(sent: BackendRequest, request: Request) -> None:
    """Thinking gives way where the API would refuse it.

    What was wrong as a Messages client wrote it stays so, and gets the back end's own refusal.
    """
    body, unsupported = sent.body, sent.options.unsupported
    if not isinstance(asked := body.get("thinking"), dict):
        return
    kind = str(asked.get("type"))
    is_ours = not sent.passes_through or f"thinking:{kind}" in unsupported
    if f"thinking:{kind}" in unsupported:
        kind = _OTHER_KIND.get(kind, kind)
    if {"thinking", f"thinking:{kind}"} & {*unsupported} or _is_ruled_out(sent, kind, is_ours=is_ours):
        _leave_out(sent)
        return
    if is_ours:
        body["thinking"] = without(asked, "budget_tokens") | {"type": kind}
        if kind in _OTHER_KIND:
            sent.left_out.update(name for name in SAMPLING if body.pop(name, None) is not None)
    if kind == "enabled" and (is_ours or body["max_tokens"] != request.max_tokens):
        if (cap := body["max_tokens"]) <= _LEAST_BUDGET:
            _leave_out(sent)
        else:
            body["thinking"] = body["thinking"] | {"budget_tokens": _budget(request, cap)}


def _budget(request: Request, cap: int) -> int:
    usual = min(_BUDGETS.get(effort.wanted(request) or "", _BUDGETS["medium"]), cap // 2)
    budget = (request.thinking or {}).get("budget_tokens") or usual
    return max(budget if budget < cap else cap * 3 // 4, _LEAST_BUDGET)


def _is_ruled_out(sent: BackendRequest, kind: str, *, is_ours: bool) -> bool:
    if kind != "enabled" and not (kind == "adaptive" and is_ours):
        return False
    turns = sent.body["messages"]
    if is_ours:
        is_prefilled = bool(turns) and value_at(turns[-1], "role") == "assistant"
        if is_prefilled or value_at(sent.body, "tool_choice.type") in ("any", "tool"):
            return True
    return kind == "enabled" and sent.options.backend.profile.may_be_anthropic and _lacks_its_block(turns)


def _leave_out(sent: BackendRequest) -> None:
    del sent.body["thinking"]
    sent.left_out.add("thinking")
    edits = value_at(sent.body, "context_management.edits")
    if isinstance(edits, list):  # clearing thinking is refused where there is none
        kept = [edit for edit in edits if not str(value_at(edit, "type")).startswith("clear_thinking")]
        sent.body["context_management"] = sent.body["context_management"] | {"edits": kept}


def _lacks_its_block(turns: Sequence[Any]) -> bool:
    """Whether the conversation ends inside a tool loop that did not start with thinking."""
    is_in_loop = False
    for turn in map(opened, reversed(turns)):
        checkpoint()
        role, content = value_at(turn, "role"), value_at(turn, "content")
        kinds = [value_at(block, "type") for block in content] if isinstance(content, list) else []
        if role == "assistant":
            if not is_in_loop or "tool_use" not in kinds:
                break
            if kinds[0] in ("thinking", "redacted_thinking"):
                return False
        elif "tool_result" in kinds:
            is_in_loop = True
    return is_in_loop
