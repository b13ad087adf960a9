"""Levels of reasoning effort, and the nearest one that a model has."""

from collections.abc import Collection

from gateway.conversation.request import Request

OFF = "none"
LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
# Where each API's body names the level.
FIELDS = (
    *("reasoning_effort", "reasoning.effort", "output_config.effort"),
    "chat_template_kwargs.reasoning_effort",
)

_USUAL = LEVELS.index("medium")
_BUDGETS = ((4096, "low"), (16_384, "medium"))  # a budget below so many tokens stands for this level


def wanted(request: Request) -> str | None:
    """The level that a request asks for, by name or by its thinking budget. It may be one that we lack."""
    if request.effort:
        return "max" if request.effort.lower() == "ultra" else request.effort.lower()
    match request.thinking:
        case {"type": "enabled", "budget_tokens": int(budget)}:
            return next((level for below, level in _BUDGETS if budget < below), "high")
        case {"type": "enabled" | "adaptive"}:
            return "medium"
    return None


def nearest(level: str, available: Collection[str]) -> str | None:
    """Of two that are as near, the less extreme. Reasoning that is wanted is never switched off."""
    if level in available:
        return level
    if level not in (OFF, *LEVELS):
        return None
    at = LEVELS.index(level) if level != OFF else -1
    found = [(abs(n - at), abs(n - _USUAL), each) for n, each in enumerate(LEVELS) if each in available]
    return min(found)[-1] if found else None
