"""Finds JSON in what a model wrote. Values stay text, so that numbers of any size survive."""

import json
import re
from typing import Any, NoReturn

_FENCE_OPENING = re.compile(r"\s*+```(?:json)?\s*+", re.IGNORECASE)
_LONGEST_TOKEN = 12  # characters; a pair of \u escapes


class CutOff(ValueError):
    """It is JSON as far as it goes."""


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# Models leave line breaks in strings unescaped, and there is only one way to read those.
_DECODER = json.JSONDecoder(
    strict=False, parse_int=str.encode, parse_float=str.encode, parse_constant=refuse_constant
)


def value_at(text: str, start: int) -> tuple[Any, int]:
    """The value that begins there, with each number as the bytes of its spelling, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError("It is nested too deeply") from None
    except json.JSONDecodeError as error:
        rest = text[error.pos : error.pos + _LONGEST_TOKEN]
        may_go_on = len(rest) < _LONGEST_TOKEN and not any(mark in rest for mark in ',:]}"<')
        if may_go_on or error.msg.startswith("Unterminated"):
            raise CutOff from None
        raise


def whole_value(text: str) -> Any:
    value, end = value_at(text := text.strip(), 0)
    if end < len(text):
        raise ValueError("More follows the value")
    return value


def is_object(text: str) -> bool:
    try:
        return isinstance(whole_value(text), dict)
    except ValueError:
        return False


def well_formed(text: str) -> str:
    """A decoded string that can be encoded again: half a surrogate pair becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def unfenced(text: str) -> str:
    """What a code fence holds, if the text is nothing but that fence."""
    if (opening := _FENCE_OPENING.match(text)) and (rest := text[opening.end() :].rstrip()).endswith("```"):
        return rest.removesuffix("```").rstrip()
    return text
