"""Reads the books, as plain data for the API, the CLI and the console: ISO times, money as decimal text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.batch import SELECT_TOTALS
from gateway.accounts.database import Database
from gateway.accounts.directory import LIMITS, find_organisation, fold
from gateway.accounts.entries import Record
from gateway.accounts.heartbeat import LEASE
from gateway.accounts.quota import Budget, Quota, Totals
from gateway.accounts.tables import hourly, keys, ledger, organisations, usage, workers
from gateway.config import Limits
from gateway.errors import InvalidRequest
from gateway.money import format_amount

View = dict[str, Any]

GROUPS: dict[str, ColumnElement[Any]] = {
    "organisation": hourly.c.organisation,
    "key": hourly.c.key_id,
    "model": hourly.c.model,
    "day": hourly.c.hour - hourly.c.hour % clock.DAY,
    "hour": hourly.c.hour,
}
_PAGE = 2000
_SEARCHED_AT_ONCE = 50_000


@dataclass(frozen=True, slots=True)
class Scope:
    """Which requests to look at, by when they started: `since` included, `until` not."""

    organisation: str | None = None
    key: str | None = None
    model: str | None = None
    since: int | None = None
    until: int | None = None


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


Timeline = dict[int, Sums]  # by the start of each step


class Reports:
    def __init__(self, database: Database, defaults: Limits) -> None:
        self._database, self._defaults = database, defaults

    def organisations(self, containing: str = "", limit: int | None = None) -> list[View]:
        query = SELECT_TOTALS.order_by(organisations.c.folded_name).limit(limit)
        if containing:
            query = query.where(organisations.c.folded_name.contains(fold(containing), autoescape=True))
        return [self._organisation_view(row) for row in self._rows(query)]

    def organisation(self, name: str) -> View:
        return self._organisation_view(
            self._rows(SELECT_TOTALS.where(organisations.c.name == self._name(name)))[0]
        )

    def own_limits(self, name: str) -> View:
        """As they were set: None where the deployment's default applies."""
        row = self._database.read(lambda connection: find_organisation(connection, name))
        limits = {limit: getattr(row, limit) for limit in LIMITS}
        return limits | {"monthly_budget": _amount(row.monthly_budget)}

    def keys(self, organisation: str | None = None) -> list[View]:
        query = select(keys).order_by(keys.c.organisation, keys.c.created_at)
        if organisation is not None:
            query = query.where(keys.c.organisation == self._name(organisation))
        return [_key_view(row) for row in self._rows(query)]

    def ledger(self, organisation: str, limit: int | None = None, *, charges: bool = True) -> Iterator[View]:
        """Newest first; without `charges`, only what operators entered."""
        query = select(ledger).where(ledger.c.organisation == self._name(organisation))
        if not charges:
            query = query.where(ledger.c.generation_id.is_(None))
        for row in self._newest_first(query, ledger.c.id, limit):
            yield {
                "time": clock.iso(row.created_at),
                "amount": format_amount(row.amount),
                "generation_id": row.generation_id,
                "note": row.note,
            }

    def record(self, id: str, organisation: str | None = None) -> View | None:
        """One record, by its generation id or the id of its reply."""
        id = id.strip().lower().removeprefix("msg_").removeprefix("chatcmpl-")
        if not (id.isascii() and id.isalnum()):
            return None
        query = self._within(select(usage).where(usage.c.id == id), usage, Scope(organisation))
        return next((_record_view(row._asdict()) for row in self._rows(query)), None)

    def records(self, scope: Scope, limit: int | None = None) -> Iterator[View]:
        """Newest first, read a page at a time."""
        query = self._within(select(usage), usage, scope)
        if scope.since is not None:
            query = query.where(usage.c.id >= clock.first_id_at(scope.since))
        if scope.until is not None:
            query = query.where(usage.c.id < clock.first_id_at(scope.until))
        return (_record_view(row._asdict()) for row in self._newest_first(query, usage.c.id, limit))

    def page_of_records(
        self, scope: Scope, size: int, before: str | None = None, *, only_failed: bool = False
    ) -> tuple[list[View], str | None]:
        """Newest first, and the `before` of the next page.

        No index finds a model or a failure, so one page searches only so many records, and may be short.
        """
        indexed = self._within(select(usage), usage, Scope(scope.organisation)).order_by(usage.c.id.desc())
        if before:
            indexed = indexed.where(usage.c.id < before)
        query, end = self._within(indexed, usage, Scope(key=scope.key, model=scope.model)), None
        if only_failed:
            query = query.where(usage.c.outcome != "ok")
        if only_failed or scope.key or scope.model:
            for (end,) in self._rows(
                indexed.with_only_columns(usage.c.id).offset(_SEARCHED_AT_ONCE).limit(1)
            ):
                query = query.where(usage.c.id >= end)
        rows = self._rows(query.limit(size + 1))
        views = [_record_view(row._asdict()) for row in rows[:size]]
        return views, rows[size - 1].id if len(rows) > size else end

    def sums(self, scope: Scope, by: Sequence[str] = ()) -> list[View]:
        """A row for each combination of the named GROUPS; with none, one row for everything."""
        groups = [GROUPS[name].label(name) for name in by]
        return [_sum_view(row, by) for row in self._rows(self._summing(scope, *groups).order_by(*groups))]

    def timelines(self, scope: Scope, by: str, step: int, most: int) -> dict[str | None, Timeline]:
        """Of the `most` members of one of the GROUPS with most requests, and under None of all the rest."""
        start = (hourly.c.hour - hourly.c.hour % step).label("start")
        steps = self._summing(scope, start, GROUPS[by].label("member")).cte()  # the one pass over the hours
        busiest = select(steps.c.member).group_by(steps.c.member).order_by(func.sum(steps.c.requests).desc())
        groups = steps.c.start, case((steps.c.member.in_(busiest.limit(most)), steps.c.member)).label("name")
        query = select(*groups, *(func.sum(steps.c[name]) for name in Sums._fields)).group_by(*groups)
        timelines: defaultdict[str | None, Timeline] = defaultdict(dict)
        for moment, name, *sums in self._rows(query):
            timelines[name][moment] = Sums(*map(int, sums))
        return dict(timelines)

    def backend_states(self) -> list[dict[str, str]]:
        """For each living worker, every back end's state as it sees it."""
        query = select(workers.c.backends).where(workers.c.seen_at >= clock.now() - LEASE)
        return [jsontext.ANY.decode(row.backends) for row in self._rows(query)]

    def backend_health(self) -> defaultdict[str, Counter[str]]:
        """For each back end, how many living workers see it in each state."""
        health: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for states in self.backend_states():
            for backend, state in states.items():
                health[backend][state] += 1
        return health

    def _summing(self, scope: Scope, *groups: ColumnElement[Any]) -> Select[Any]:
        if any(moment and moment % clock.HOUR for moment in (scope.since, scope.until)):
            raise InvalidRequest("Usage is summed by the hour: give a date or a whole hour (UTC).")
        totals = [func.coalesce(func.sum(hourly.c[name]), 0).label(name) for name in Sums._fields]
        query = self._within(select(*groups, *totals).group_by(*groups), hourly, scope)
        if scope.since is not None:
            query = query.where(hourly.c.hour >= scope.since)
        if scope.until is not None:
            query = query.where(hourly.c.hour < scope.until)
        return query

    def _rows(self, query: Select[Any]) -> Sequence[Any]:
        def read(connection: Connection) -> Sequence[Any]:
            return connection.execute(query).all()

        return self._database.read(read)

    def _newest_first(self, query: Select[Any], id: ColumnElement[Any], limit: int | None) -> Iterator[Any]:
        page = query = query.order_by(id.desc())
        while limit is None or limit > 0:
            rows = self._rows(page.limit(min(limit or _PAGE, _PAGE)))
            yield from rows
            if len(rows) < _PAGE:
                return
            page, limit = query.where(id < rows[-1].id), limit and limit - _PAGE

    def _name(self, organisation: str) -> str:
        return str(self._database.read(lambda connection: find_organisation(connection, organisation)).name)

    def _within(self, query: Select[Any], table: Any, scope: Scope) -> Select[Any]:
        organisation = None if scope.organisation is None else self._name(scope.organisation)
        for column, wanted in (("organisation", organisation), ("key_id", scope.key), ("model", scope.model)):
            if wanted is not None:
                query = query.where(table.c[column] == wanted)
        return query

    def _organisation_view(self, row: Any) -> View:
        now = clock.now()
        totals = Totals(*row)
        quota = Quota(totals, self._defaults, now)
        return {
            "name": totals.name,
            "state": "suspended" if totals.suspended else "active",
            "concurrency": quota.concurrency,
            "requests_per_minute": quota.request_limit,
            "tokens_per_minute": quota.token_limit,
            "in_flight": totals.in_flight,
            "balance": _amount(totals.balance),
            "reserved": format_amount(totals.reserved),
            "monthly_budget": _amount(totals.monthly_budget),
            "month_spent": format_amount(totals.spent(now)),
        }


def worst_state(seen: Counter[str]) -> str:
    """One word for a back end that workers may see differently."""
    return next((state for state in ("unreachable", "failing", "up", "disabled") if seen[state]), "unknown")


def record_view(record: Record) -> View:
    return _record_view(asdict(record))


def _record_view(view: View) -> View:
    view["started_at"] = clock.iso(view["started_at"])
    view["cost"] = format_amount(view["cost"])
    view["masked"] = jsontext.ANY.decode(view["masked"]) if view["masked"] else {}
    return {"generation_id": view.pop("id")} | view


def _key_view(key: Any) -> View:
    now = clock.now()
    expired = key.expires_at is not None and key.expires_at <= now
    return {
        "id": key.id,
        "organisation": key.organisation,
        "name": key.name,
        "ends_with": key.hint,
        "state": "revoked" if key.revoked_at else "expired" if expired else "active",
        "created_at": clock.iso(key.created_at),
        "expires_at": key.expires_at and clock.iso(key.expires_at),
        "models": key.models and jsontext.ANY.decode(key.models),
        "monthly_budget": _amount(key.monthly_budget),
        "month_spent": format_amount(Budget(key.monthly_budget, key.month, key.month_spent, 0).spent(now)),
    }


def _sum_view(row: Any, by: Sequence[str]) -> View:
    view = {name: getattr(row, name) for name in by}
    if "day" in view:
        view["day"] = clock.iso(view["day"])[:10]
    if "hour" in view:
        view["hour"] = clock.iso(view["hour"])
    answered = int(row.answered)
    return view | {
        "requests": int(row.requests),
        "failed": int(row.requests) - answered,
        "input_tokens": int(row.input_tokens),
        "cached_tokens": int(row.cached_tokens),
        "output_tokens": int(row.output_tokens),
        "cost": format_amount(int(row.cost)),
        "mean_first_token_ms": int(row.first_token_ms) // answered if answered else None,
        "mean_duration_ms": int(row.duration_ms) // answered if answered else None,
    }


def _amount(amount: int | None) -> str | None:
    return None if amount is None else format_amount(amount)
