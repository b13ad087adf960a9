"""Finds the offered tool that a garbled name stands for."""

import functools
import re
from collections.abc import Mapping

from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Tool

_LONGEST = 1024
_NAMESPACE = re.compile(r"\A(?:to=)?(?:(?:functions?|tools?|default_api)[.:/=])*", re.IGNORECASE)
_TRAILER = re.compile(r"(?:<[|/｜].*|:\d+|\(\))\Z", re.DOTALL)  # a template's token, or a call's number
_SEPARATORS = str.maketrans("", "", "-_. ")


class ToolNames:
    def __init__(self, offered: Mapping[str, Tool]) -> None:
        self._offered = offered

    def find(self, name: str) -> Tool | None:
        """None unless exactly one tool fits."""
        if tool := self._offered.get(name):
            return tool
        if len(name) > _LONGEST:
            return None
        bare = _TRAILER.sub("", _NAMESPACE.sub("", name.strip(" \t\r\n\"'`"))).strip(" \t\r\n\"'`>")
        once = bare[: (bare + bare).find(bare, 1)]  # a name that came with every fragment, and was joined
        for each in (bare, once):
            if tool := self._offered.get(each):
                return tool
            if alike := self._by_folded_name.get(_folded(each)):
                return self._offered[next(iter(alike))] if len(alike) == 1 else None
        return None

    @functools.cached_property
    def _by_folded_name(self) -> dict[str, set[str]]:
        names: dict[str, set[str]] = {}
        for name, tool in self._offered.items():
            checkpoint()
            for known_as in (name, tool.name or name):  # the prompt may use the name that has an alias
                names.setdefault(_folded(known_as), set()).add(name)
        return names


def _folded(name: str) -> str:
    return name.casefold().translate(_SEPARATORS)
