"""Tables, JSON and CSV on stdout. Rows are written as they come, so any number takes little memory."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from wcwidth import wcswidth

from gateway.jsontext import encode

Row = Mapping[str, Any]

_ROWS_MEASURED = 1000  # a later, wider cell widens its column from there on
_ROWS_A_WRITE = 1000
_FIGURE = re.compile(r"-|-?\d+(\.\d+)?")
_FORMULA_STARTS = tuple("=+-@\t\r＝＋－＠")


def print_json(value: Any) -> None:
    print(msgspec.json.format(encode(value)).decode())


def print_json_list(rows: Iterable[Row], opening: str = "[", closing: str = "]") -> None:
    """One JSON array, with a row on each line."""
    before, after = f"{opening}\n", opening + closing  # nothing is written until a read has worked
    for batch in _batches(rows):
        sys.stdout.write(before + b",\n".join(map(encode, batch)).decode())
        before, after = ",\n", f"\n{closing}"
    print(after)


def print_csv(rows: Iterable[Row], fields: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(fields)
    writer.writerows([_csv_cell(row[field]) for field in fields] for row in rows)


def print_fields(row: Row) -> None:
    """One thing, with a line for each of its fields."""
    width = max(map(len, row))
    for name, value in row.items():
        print(f"{name.replace('_', ' '):{width}}  {_cell(value)}")


def print_table(rows: Iterable[Row], columns: Mapping[str, str], *, if_empty: str) -> None:
    """`columns` has each field's heading. Figures are set to the right."""
    cells = ([_cell(row[field]) for field in columns] for row in rows)
    if not (first := list(itertools.islice(cells, _ROWS_MEASURED))):
        print(if_empty, file=sys.stderr)
        return
    headings = [heading.upper() for heading in columns.values()]
    widths = [max(map(_width, column)) for column in zip(headings, *first, strict=True)]
    to_right = [
        all(map(_FIGURE.fullmatch, column)) and set(column) != {"-"} for column in zip(*first, strict=True)
    ]

    def line(row: list[str]) -> str:
        for at, cell in enumerate(row):
            if (room := widths[at] - _width(cell)) < 0:
                widths[at] -= room
            row[at] = " " * room + cell if to_right[at] else cell + " " * room
        return "  ".join(row).rstrip() + "\n"

    sys.stdout.writelines(map(line, itertools.chain([headings], first, cells)))


def _batches(rows: Iterable[Row]) -> Iterable[list[Row]]:
    rest = iter(rows)
    while batch := list(itertools.islice(rest, _ROWS_A_WRITE)):
        yield batch


def _cell(value: Any) -> str:
    if value is None or value == "":
        return "-"
    return ",".join(value) if isinstance(value, list) else str(value)


def _width(text: str) -> int:
    return len(text) if text.isascii() else max(wcswidth(text), 0)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # spreadsheets take what follows an apostrophe as text
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return encode(value).decode() if isinstance(value, bool | dict) else value
