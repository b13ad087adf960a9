"""RE2, which takes linear time. It is imported when first needed."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from gateway.concurrency.fairness import checkpoint

# RE2 builds its automaton as it reads, at a few microseconds for each step that is new to it.
_STEP = 16 * 1024
_LONGEST_SIGN = 768


@cache
def compile_latin1(pattern: str) -> Any:
    """Compile for text of one byte a character, in which offsets need no conversion."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern.encode("latin-1"), options)


def compile_text(pattern: str) -> Any:
    """Compile for `str`; raise ValueError with RE2's reason."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None


def compile_set(patterns: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """Return a function that says, in one pass over UTF-8 text, which of the patterns occur."""
    import re2

    options = re2.Options()
    options.max_mem = 32 << 20  # a ceiling: states are built as text needs them
    patterns_at_once = re2.Set.SearchSet(options)
    for pattern in patterns:
        patterns_at_once.Add(pattern)
    patterns_at_once.Compile()
    match: Callable[[bytes], list[int] | None] = patterns_at_once.Match
    return match


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def match_in_steps(match: Callable[[bytes], list[int] | None], text: bytes) -> Iterable[int]:
    """Like `match`, for patterns whose matches are short, but others get their turn."""
    if len(text) <= _STEP + _LONGEST_SIGN:
        return match(text) or ()
    found: set[int] = set()
    for start in range(0, len(text) - _LONGEST_SIGN, _STEP):
        checkpoint()
        found.update(match(text[start : start + _STEP + _LONGEST_SIGN]) or ())
    return found
