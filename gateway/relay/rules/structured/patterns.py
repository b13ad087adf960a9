"""A schema's regular expressions, matched by RE2 so that none can backtrack."""

import re
from typing import Any

import re2

_TOKEN = re.compile(r"\\.|\[(?:[^\]\\]|\\.)*+\]?|[()|]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,6})\}|.)", re.DOTALL)
_LONGEST = 4096
_MOST_LOOKAHEADS = 8
_MOST_STEPS = 20_000_000  # of one match, at worst; it cannot be interrupted

_OPTIONS = re2.Options()
_OPTIONS.log_errors, _OPTIONS.never_capture, _OPTIONS.max_mem = False, True, 2**21


class UnusablePattern(ValueError):
    pass


class TooMuchWork(Exception):
    pass


class Pattern:
    """RE2 has no lookahead. Leading ones, common in rules for addresses, are matched apart."""

    def __init__(self, source: str) -> None:
        self._conditions: list[tuple[Any, bool]] = []  # each expression, and whether it must match
        rest = source
        if len(source) > _LONGEST:
            raise UnusablePattern(f"a pattern is longer than {_LONGEST} characters")
        while rest.startswith(("^(?=", "^(?!")) and len(self._conditions) < _MOST_LOOKAHEADS:
            if not (end := _end_of_first_group(rest)):
                break
            self._conditions.append((_compiled(f"^(?:{rest[4:end]})", source), rest[3] == "="))
            rest = "^" + rest[end + 1 :]
        self._conditions.append((_compiled(rest, source), True))

    def matches(self, text: str) -> bool:
        data = text.encode(errors="replace")
        if len(data) * sum(each.programsize for each, _ in self._conditions) > _MOST_STEPS:
            raise TooMuchWork
        return all(bool(each.search(data)) == is_wanted for each, is_wanted in self._conditions)


def _end_of_first_group(source: str) -> int | None:
    """None if the pattern has alternatives, to which that group would not apply."""
    depth, end = 0, None
    for token in _TOKEN.finditer(source):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth and token[0] == "|":
            return None
        if not depth and token[0] == ")":
            end = end or token.start()
    return end


def _compiled(expression: str, source: str) -> Any:
    spelt = _ESCAPE.sub(lambda m: rf"\x{{{m[1] or m[2]}}}" if m[1] or m[2] else m[0], expression)
    try:
        return re2.compile(spelt.encode(errors="replace"), _OPTIONS)
    except re2.error:
        raise UnusablePattern(
            f"the pattern {source[:100]!r} is not valid, is too large, or needs backtracking"
        ) from None
