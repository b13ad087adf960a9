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


def wanted(request: Request) -> str | None:
    """The level that a request asks for. It may be one that we lack."""
    if request.effort:
        return "max" if request.effort.lower() == "ultra" else request.effort.lower()
    return "medium" if (request.thinking or {}).get("type") in ("enabled", "adaptive") else None


def nearest(level: str, available: Collection[str]) -> str | None:
    """Of two that are as near, the less extreme. Reasoning that is wanted is never switched off."""
    if level in available:
        return level
    if level not in (OFF, *LEVELS):
        return None
    at = LEVELS.index(level) if level != OFF else -1
    found = [(abs(n - at), abs(n - _USUAL), each) for n, each in enumerate(LEVELS) if each in available]
    return min(found)[-1] if found else None
