"""Tables, JSON and CSV on stdout.

Long lists are written a page at a time, so that they take little memory. A page is formatted by column, since
most columns hold a few values many times.
"""

import contextlib
import itertools
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.json import encode
from wcwidth import wcswidth

from gateway import csvtext

Row = Mapping[str, Any]
Page = Mapping[str, Sequence[Any]]  # each field's values

_ROWS_A_PAGE = 1000
_FIGURE = re.compile(r"-|-?\d+(\.\d+)?")
_encode_lines = msgspec.json.Encoder().encode_lines


def print_one(row: Row, as_json: bool) -> None:
    (print_json if as_json else print_fields)(row)


def print_json(value: Any) -> None:
    print(msgspec.json.format(encode(value)).decode())


def print_fields(row: Row) -> None:
    """One thing, with a line for each of its fields."""
    width = max(map(len, row))
    for name, value in row.items():
        print(f"{name.replace('_', ' '):{width}}  {_cell(value)}")


def print_json_list(rows: Iterable[Row], opening: str = "[", closing: str = "]") -> None:
    """One JSON array, with a row on each line."""
    _print_array(_batches(rows), opening, closing)


def print_json_pages(pages: Iterable[Page], fields: Sequence[str], raw: Mapping[str, str]) -> None:
    """The fields in `raw` are JSON text already; it has the text for where they are None."""
    row = msgspec.defstruct("JsonRow", fields, gc=False)

    def values(page: Page, field: str) -> Iterable[Any]:
        if field not in raw:
            return page[field]
        return _each_once(lambda text: msgspec.Raw(text or raw[field]), page[field])

    _print_array((map(row, *(values(page, field) for field in fields)) for page in pages), "[", "]")


def print_csv(rows: Iterable[Row], fields: Sequence[str]) -> None:
    sys.stdout.writelines(csvtext.from_pages(_pages(rows, fields), fields))


def print_table(rows: Iterable[Row], columns: Mapping[str, str], *, if_empty: str) -> None:
    """`columns` has each field's heading."""
    pages = (
        {field: list(map(_cell, values)) for field, values in page.items()} for page in _pages(rows, columns)
    )
    print_table_pages(pages, columns, if_empty=if_empty)


def print_table_pages(pages: Iterable[Page], columns: Mapping[str, str], *, if_empty: str) -> None:
    """Figures are set to the right. A later page with a wider cell widens its column from there on."""
    layout: dict[str, _Column] = {}
    for page in pages:
        is_first = not layout
        layout = layout or {
            field: _Column(heading.upper(), page[field]) for field, heading in columns.items()
        }
        formats, cells = zip(*(layout[field].formatted(page[field]) for field in columns), strict=True)
        lines = map("  ".join(formats).__mod__, zip(*cells, strict=True))
        if is_first:
            print("  ".join(column.pad(column.heading) for column in layout.values()).rstrip())
        sys.stdout.write("\n".join(map(str.rstrip, lines)) + "\n")
    if not layout:
        print(if_empty, file=sys.stderr)


class _Column:
    def __init__(self, heading: str, first_values: Sequence[Any]) -> None:
        self.heading, self._width = heading, len(heading)
        cells = set(map(_cell, first_values))
        self._to_right = all(map(_FIGURE.fullmatch, cells)) and cells != {"-"}

    def formatted(self, values: Sequence[Any]) -> tuple[str, Iterable[Any]]:
        """A %-format for the column, and the cells to put into it."""
        if longest := _longest_if_plain(values):
            self._width = max(self._width, longest)
            return f"%{'' if self._to_right else '-'}{self._width}s", values
        self._width = max(self._width, *(_width(_cell(value)) for value in set(values)))
        return "%s", _each_once(lambda value: self.pad(_cell(value)), values)

    def pad(self, cell: str) -> str:
        room = " " * (self._width - _width(cell))
        return room + cell if self._to_right else cell + room


def _longest_if_plain(values: Sequence[Any]) -> int | None:
    """The widest cell's width, if all are whole numbers or all are ASCII text."""
    with contextlib.suppress(TypeError):  # some are None
        if isinstance(values[0], int):
            return len(str(max(values)))
        if all(values) and "".join(values).isascii():
            return len(max(values, key=len))
    return None


def _print_array(batches: Iterable[Iterable[Any]], opening: str, closing: str) -> None:
    before, after = f"{opening}\n", opening + closing  # nothing is written until a read has worked
    for batch in batches:
        sys.stdout.write(before + _encode_lines(batch)[:-1].replace(b"\n", b",\n").decode())
        before, after = ",\n", f"\n{closing}"
    print(after)


def _each_once(convert: Callable[[Any], Any], values: Sequence[Any]) -> Iterable[Any]:
    return map({value: convert(value) for value in set(values)}.__getitem__, values)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    while batch := list(itertools.islice(rest, _ROWS_A_PAGE)):
        yield batch


def _pages(rows: Iterable[Row], fields: Collection[str]) -> Iterator[Page]:
    return ({field: [row[field] for row in batch] for field in fields} for batch in _batches(rows))


def _cell(value: Any) -> str:
    if value in (None, "", [], {}):
        return "-"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return encode(value).decode() if isinstance(value, list | dict) else str(value)


def _width(text: str) -> int:
    return len(text) if text.isascii() else max(wcswidth(text), 0)
