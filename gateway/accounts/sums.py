"""Queries over the hourly sums of usage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, case, func, select

from gateway.accounts import clock
from gateway.accounts.tables import hourly, hourly_by_session, keys, organisations
from gateway.errors import InvalidRequest
from gateway.money import format_amount

GROUPS = ("organisation", "key", "model", "user", "session", "day", "hour")


@dataclass(frozen=True, slots=True)
class Scope:
    """Which requests to look at, by when they started: `since` included, `until` not."""

    organisation: str | None = None  # its name; or give its id
    key: str | None = None
    model: str | None = None
    since: int | None = None
    until: int | None = None
    user: str | None = None
    session: str | None = None
    organisation_id: str | None = None

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        """All but the times. The organisation must be given by its id."""
        wanted = {"organisation": self.organisation_id, "key_id": self.key, "model": self.model}
        wanted |= {"user": self.user, "session": self.session}
        return [table.c[column] == value for column, value in wanted.items() if value is not None]

    def hours(self, table: Table) -> list[ColumnElement[bool]]:
        if any(moment and moment % clock.HOUR for moment in (self.since, self.until)):
            raise InvalidRequest("Usage is summed by the hour: give a date or a whole hour (UTC).")
        since = [] if self.since is None else [table.c.hour >= self.since]
        return since + ([] if self.until is None else [table.c.hour < self.until])


class Sums(NamedTuple):
    """Of many records, in the tables' own units. The times are those of the answered requests."""

    requests: int = 0
    answered: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: int = 0
    first_token_ms: int = 0
    duration_ms: int = 0
    cache_write_tokens: int = 0
    searches: int = 0
    unpriced: int = 0  # requests to a model that had no price


def sums_query(scope: Scope, by: Sequence[str], sort: str | None) -> Select[Any]:
    table = _table_for(scope, by)
    sums = _summing(table, scope, *(_group(table, name).label(name) for name in by)).subquery()
    query = select(sums)
    order: list[ColumnElement[Any]] = [sums.c[name] for name in by]
    if "organisation" in by:
        name = organisations.c.name.label("organisation_name")
        query = query.add_columns(name).join(organisations, organisations.c.id == sums.c.organisation)
        order[by.index("organisation")] = name
    if "key" in by:
        query = query.add_columns(keys.c.name.label("key_name"))
        query = query.outerjoin_from(sums, keys, keys.c.id == sums.c["key"])
    return query.order_by(*([sums.c[sort].desc()] if sort else []), *order)


def timelines_query(scope: Scope, by: str, step: int, most: int, rank_by: str) -> Select[Any]:
    """Rows of a step's start, a member of the group (NULL for all but the top `most`) and its Sums."""
    table = _table_for(scope, [by])
    start = (table.c.hour - table.c.hour % step).label("start")
    steps = _summing(table, scope, start, _group(table, by).label("member")).cte()  # the one pass
    ranks = (func.sum(steps.c[name]).desc() for name in (rank_by, "requests"))
    top = select(steps.c.member).group_by(steps.c.member).order_by(*ranks)
    member: Any = steps.c.member
    if by == "organisation":
        member = select(organisations.c.name).where(organisations.c.id == member).scalar_subquery()
    groups = steps.c.start, case((steps.c.member.in_(top.limit(most)), member)).label("shown")
    return select(*groups, *(func.sum(steps.c[name]) for name in Sums._fields)).group_by(*groups)


def sum_fields(by: Sequence[str]) -> list[str]:
    """The fields of a `sum_view`. The newer ones are last, for programs that read our CSV by position."""
    counts = "requests", "failed", "input_tokens", "cached_tokens", "output_tokens", "cost"
    newer = "cache_write_tokens", "searches", "unpriced", *(["key_name"] if "key" in by else [])
    return [*by, *counts, "mean_first_token_ms", "mean_duration_ms", *newer]


def sum_view(row: Any, by: Sequence[str]) -> dict[str, Any]:
    view = row._asdict()
    view |= {name: int(view[name]) for name in Sums._fields}
    answered = view["answered"]
    view |= {"failed": view["requests"] - answered, "cost": format_amount(view["cost"])}
    for time in ("first_token_ms", "duration_ms"):
        view[f"mean_{time}"] = view[time] // answered if answered else None
    for group in by:
        if group == "organisation":
            view[group] = view["organisation_name"]
        elif group in ("day", "hour"):
            view[group] = clock.iso(view[group])[: 10 if group == "day" else None]
        else:
            view[group] = view[group] or None
    return {field: view[field] for field in sum_fields(by)}


def _table_for(scope: Scope, by: Sequence[str]) -> Table:
    is_detailed = {"user", "session"} & {*by} or (scope.user, scope.session) != (None, None)
    return hourly_by_session if is_detailed else hourly


def _group(table: Table, name: str) -> ColumnElement[Any]:
    if name == "day":
        return table.c.hour - table.c.hour % clock.DAY
    return table.c["key_id" if name == "key" else name]


def _summing(table: Table, scope: Scope, *groups: ColumnElement[Any]) -> Select[Any]:
    totals = [func.coalesce(func.sum(table.c[name]), 0).label(name) for name in Sums._fields]
    return select(*groups, *totals).where(*scope.conditions(table), *scope.hours(table)).group_by(*groups)
