"""Options and kinds of value that several commands take."""

from collections.abc import Callable
from typing import Any

import click

from gateway.money import parse_amount


class Parsed(click.ParamType[int | None]):
    """A value read by a function whose ValueError is worded for the user."""

    def __init__(self, name: str, parse: Callable[[str], int | None]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int | None:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)

    def or_none(self) -> "Parsed":
        return Parsed(f"{self.name}|none", lambda text: None if text.lower() == "none" else self._parse(text))


def _whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number") from None


def _moment(text: str) -> int:
    from gateway.accounts.clock import parse_moment

    return parse_moment(text)


AMOUNT = Parsed("amount", parse_amount)
NUMBER = Parsed("n", _whole_number)
DATE = Parsed("date", _moment)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
