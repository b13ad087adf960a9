"""Finds the one object in a call's arguments that were repeated, resent, padded or encoded twice."""

import contextlib
import re
from collections.abc import Sequence

from gateway.concurrency.fairness import checkpoint
from gateway.relay.rules import model_json

# What some servers send before they know the arguments.
PLACEHOLDERS = re.compile(r'\s*+(?:(?:\{\s*+\}|""|null)\s*+)*+')
_TEMPLATE_TOKENS = re.compile(r"(?:(?:<\|\w{1,40}\|>|</tool_call>)\s*+)*+")
_SPACE = re.compile(r"\s*")
_MOST_ENCODINGS = 3
_MOST_STARTS = 32


def read(pieces: Sequence[str], *, is_cut_off: bool = False) -> str:
    """The text of the object; blank if there are no arguments; or else the text as it came."""
    text = "".join(pieces)
    if model_json.is_object(text):
        return text
    padding = PLACEHOLDERS.match(text)
    assert padding
    if not (rest := text[padding.end() :]):
        return "{}" if "{" in text else ""
    if found := _only_object(model_json.unfenced(rest), _MOST_ENCODINGS):
        return found
    return (not is_cut_off and _resent(rest, pieces)) or rest


def _only_object(text: str, encodings: int) -> str | None:
    """Of a row of values that all say the same."""
    first, found, at = None, None, 0
    while (space := _SPACE.match(text, at)) and (start := space.end()) < len(text):
        checkpoint()
        if found and _TEMPLATE_TOKENS.fullmatch(text, start):
            break
        try:
            value, at = model_json.value_at(text, start)
        except ValueError:
            return None
        written: str | None = text[start:at]
        if isinstance(value, str) and encodings:
            written = _only_object(model_json.well_formed(value), encodings - 1)
            value = written and model_json.whole_value(written)
        if not isinstance(value, dict) or (first and value and value != first):
            return None
        if not first:
            first, found = value, written
    return found


def _resent(text: str, pieces: Sequence[str]) -> str | None:
    """The whole object at the end, if all that precedes it are beginnings of that object."""
    last = next(piece for piece in reversed(pieces) if piece.strip()).strip()
    if model_json.is_object(last):
        is_cumulative = all(last.startswith(piece.strip()) or piece == "{}" for piece in pieces)
        return last if is_cumulative or _are_beginnings(text.rstrip().removesuffix(last), last) else None
    try:
        model_json.whole_value(text)
    except model_json.CutOff:
        return None  # the object at its end is a value inside it
    except ValueError:
        start = len(text)
        for _ in range(_MOST_STARTS):
            checkpoint()
            if (start := text.rfind("{", 0, start)) <= 0:
                break
            with contextlib.suppress(ValueError):
                model_json.whole_value(whole := text[start:])
                return whole if _are_beginnings(text[:start], whole) else None
    return None


def _are_beginnings(text: str, whole: str) -> bool:
    at = 0
    for character in text:
        checkpoint()
        if at < len(whole) and character == whole[at]:
            at += 1
        elif character == "{":
            at = 1
        else:
            return False
    return True
