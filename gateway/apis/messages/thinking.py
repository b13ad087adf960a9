"""Asks for thinking in a way that the model takes, and that the rest of the request allows."""

from collections.abc import Sequence
from typing import Any

from gateway.apis import effort
from gateway.apis.adjustments import opened, value_at
from gateway.apis.base import BackendRequest
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.request import Request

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


def fit(sent: BackendRequest, request: Request, *, mend: bool) -> None:
    """With `mend`, thinking gives way wherever the API would refuse it."""
    body, unsupported = sent.body, sent.options.unsupported
    if not isinstance(asked := body.get("thinking"), dict):
        return None
    kind = asked.get("type")
    if f"thinking:{kind}" in unsupported:
        kind, mend = _OTHER_KIND.get(kind or ""), True
        if not kind or f"thinking:{kind}" in unsupported:
            return _leave_out(sent)
    if not mend or kind not in _OTHER_KIND:
        return None
    is_forced = value_at(body, "tool_choice.type") in ("any", "tool")
    turns = opened(body["messages"])
    if is_forced or value_at(turns[-1] if turns else None, "role") == "assistant":
        return _leave_out(sent)
    body["thinking"] = fitted = {name: value for name, value in asked.items() if name != "budget_tokens"}
    fitted["type"] = kind
    if kind == "enabled":
        cap, given = body["max_tokens"], (request.thinking or {}).get("budget_tokens")
        budget = given or min(_BUDGETS.get(effort.wanted(request) or "", _BUDGETS["medium"]), cap // 2)
        fitted["budget_tokens"] = max(budget if budget < cap else cap * 3 // 4, _LEAST_BUDGET)
        if cap <= _LEAST_BUDGET or _lacks_its_block(turns):
            return _leave_out(sent)
    for name in ("temperature", "top_p", "top_k"):
        if name in body and not sent.passes_through:
            del body[name]
            sent.left_out.add(name)
    return None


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
    for turn in reversed(turns):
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
