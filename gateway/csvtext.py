"""CSV that a spreadsheet reads as text and numbers, never as formulas.

It is written by column, which for a million records is several times quicker than the csv module.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

_FORMULA_STARTS = tuple("=+-@\t\r＝＋－＠")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def from_pages(pages: Iterable[Mapping[str, Sequence[Any]]], fields: Sequence[str]) -> Iterator[str]:
    """The text, in pieces. A page has each field's values: text, numbers, booleans or None."""
    yield ",".join(fields) + "\n"
    for page in pages:
        yield "\n".join(map(",".join, zip(*(_cells(page[field]) for field in fields), strict=True))) + "\n"


def _cells(values: Sequence[Any]) -> Iterable[str]:
    if (first := values[0]) == values[-1] and values.count(first) == len(values):
        return [_cell(first)] * len(values)
    if not isinstance(first, str) and b'"' not in (written := msgspec.json.encode(values)):
        return written[1:-1].decode().replace("null", "").split(",")  # numbers and booleans are as in JSON
    with contextlib.suppress(TypeError):  # some are None
        if _are_plain(values):
            return values
    return map({value: _cell(value) for value in set(values)}.__getitem__, values)


def _are_plain(texts: Iterable[str]) -> bool:
    joined = "\0" + "\0".join(texts)
    has_formula = any(start in joined and f"\0{start}" in joined for start in _FORMULA_STARTS)
    return not has_formula and not any(character in joined for character in '",\r\n')


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    if value.startswith(_FORMULA_STARTS):
        value = f"'{value}"  # spreadsheets take what follows an apostrophe as text
    return '"{}"'.format(value.replace('"', '""')) if _NEEDS_QUOTES.search(value) else value
