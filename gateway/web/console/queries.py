"""What the console's addresses may ask for: filters, periods and pages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flask import request
from marshmallow import EXCLUDE, Schema, fields, pre_load, validate

from gateway.accounts import clock
from gateway.accounts.schemas import load_fields

FILTERS = ("organisation", "key", "model", "user", "session")


@dataclass(frozen=True, slots=True)
class Period:
    title: str
    step: int
    steps: int

    def starts(self) -> range:
        """Of each step. The last is the one that is running."""
        end = (clock.now() // self.step + 1) * self.step
        return range(end - self.steps * self.step, end, self.step)

    def since(self) -> str:
        return clock.iso(self.starts().start)


PERIODS = {
    "24h": Period("24 hours", clock.HOUR, 24),
    "7d": Period("7 days", 6 * clock.HOUR, 28),
    "30d": Period("30 days", clock.DAY, 30),
    "90d": Period("90 days", clock.DAY, 90),
}


def text() -> fields.String:
    printable = validate.Regexp(r"[^\0-\x1f]*\Z", error="Not printable.")
    return fields.String(load_default=None, validate=printable)


def one_of(*choices: str) -> fields.String:
    """The first is the default."""
    return fields.String(load_default=choices[0], validate=validate.OneOf(choices))


class ConsoleQuery(Schema):
    """A blank value is an absent one."""

    class Meta:
        unknown = EXCLUDE

    page = fields.Integer(load_default=1, validate=validate.Range(1, 10**6))

    @pre_load
    def drop_blanks(self, data: dict[str, str], **_: Any) -> dict[str, str]:
        return {name: value.strip() for name, value in data.items() if value.strip()}

    def read(self) -> dict[str, Any]:
        return load_fields(self, request.args.to_dict())


class FilteredQuery(ConsoleQuery):
    organisation = text()
    key = text()
    model = text()
    user = text()
    session = text()


def filters_of(query: Mapping[str, Any]) -> dict[str, str]:
    return {name: query[name] for name in FILTERS if query[name]}
