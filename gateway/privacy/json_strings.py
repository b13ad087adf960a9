"""Mask the strings and numbers inside JSON text, and leave its other bytes as they are."""

import json
import re
from collections.abc import Callable, Iterator

import msgspec

_decode = json.JSONDecoder(strict=False).raw_decode  # takes raw line breaks and half a surrogate pair
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_SCALAR = re.compile(r"[\w.+-]+")
_SLICE = 256 * 1024


def escape(text: str) -> str:
    """Return the text as it is written between the quotes of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


def mask_json(text: str, mask: Callable[[str], str]) -> str:
    """`mask` reads all strings at once, unescaped, so that a key can label its value.

    It must keep line breaks: they are how its result is dealt back to the strings.
    """
    if not _is_json(text):
        return mask(text)
    # After this, every quote opens or closes a string.
    delimited = text.replace("\\\\", "\\u005c").replace('\\"', "\\u0022")
    plain = _unescape(delimited.replace('"', "\n"))
    masked = mask(plain)
    if masked == plain:
        return text

    lines, pieces = _split(masked, "\n"), []
    for index, piece in enumerate(_split(delimited, '"')):
        before = _unescape(piece)
        after = "\n".join([next(lines) for _ in range(before.count("\n") + 1)])
        if after == before:
            pieces.append(piece.replace("\\u0022", '\\"').replace("\\u005c", "\\\\"))
        elif index % 2:
            pieces.append(escape(after))
        else:
            pieces.append(_between_strings(before, after, mask))
    return '"'.join(pieces)


def _between_strings(before: str, after: str, mask: Callable[[str], str]) -> str:
    if _SCALAR.sub("0", before) != _SCALAR.sub("0", after):
        # An operator's pattern took punctuation with it, which the JSON cannot spare.
        after = _SCALAR.sub(lambda scalar: mask(scalar[0]), before)
    # A masked number has to become a string.
    return _SCALAR.sub(lambda scalar: f'"{scalar[0]}"' if "_" in scalar[0] else scalar[0], after)


def _is_json(text: str) -> bool:
    if "\\u" in text:  # msgspec refuses half a surrogate pair
        text = text.replace("\\ud", "\\u0").replace("\\uD", "\\u0")
    try:
        _skim(text)
    except (ValueError, RecursionError):
        return False
    return True


def _unescape(text: str) -> str:
    return str(_decode(f'"{text}"')[0]) if "\\" in text else text


def _split(text: str, separator: str) -> Iterator[str]:
    """Like `str.split`, but in steps between which other threads can run."""
    start = 0
    while (end := text.find(separator, start + _SLICE)) >= 0:
        yield from text[start:end].split(separator)
        start = end + 1
    yield from text[start:].split(separator)
