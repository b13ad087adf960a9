"""Reads organisations, keys, credit and usage. Queries about one organisation take turns with others'."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select

from gateway import jsontext
from gateway.accounts import clock, names, views
from gateway.accounts.batch import SELECT_TOTALS
from gateway.accounts.changes import earlier_change
from gateway.accounts.database import Database
from gateway.accounts.directory import find_organisation
from gateway.accounts.heartbeat import LEASE
from gateway.accounts.quota import Totals
from gateway.accounts.records import RecordColumns, RecordReader, record_views, records_query
from gateway.accounts.sums import GROUPS, Scope, Sums, sum_view, sums_query, timelines_query
from gateway.accounts.tables import changes, keys, ledger, organisations, refusals, usage, workers
from gateway.accounts.views import RECORD_FIELDS, View, record_view
from gateway.concurrency import compute
from gateway.config import Limits
from gateway.errors import InvalidRequest, NotFound

__all__ = ["GROUPS", "Reports", "Scope", "Sums", "Timeline", "View", "record_view", "worst_state"]

Timeline = dict[int, Sums]  # by the start of each step

_PAGE = 2000
_SEARCHED_AT_ONCE = 50_000
_ORGANISATION_NAME = organisations.c.name.label("organisation_name")


class Reports:
    """An organisation is given by its name, as a person would type it, or by its `id`."""

    def __init__(self, database: Database, defaults: Limits) -> None:
        self._database, self._defaults = database, defaults

    def organisations(self, containing: str = "", limit: int | None = None, offset: int = 0) -> list[View]:
        searched = organisations.c.search_name
        query = SELECT_TOTALS.order_by(searched, organisations.c.name).limit(limit).offset(offset)
        if not names.is_one_line(containing):
            raise InvalidRequest(f"Search for one line of at most {names.LONGEST_NAME} printable characters.")
        if containing:
            query = query.where(searched.contains(names.search_form(containing), autoescape=True))
        return [views.organisation_view(Totals(*row), self._defaults) for row in self._rows(query)]

    def organisation(self, name: str | None = None, *, id: str | None = None) -> View:
        id = self._id(name, id)
        if not (rows := self._rows(SELECT_TOTALS.where(organisations.c.id == id), id)):
            raise NotFound("There is no such organisation.")
        return views.organisation_view(Totals(*rows[0]), self._defaults)

    def own_limits(self, name: str) -> View:
        """As they were set: None where the deployment's default applies."""
        return views.own_limits_view(self._database.read(lambda c: find_organisation(c, name)))

    def keys(
        self, name: str | None = None, *, id: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[View]:
        query = select(keys, _ORGANISATION_NAME).join(organisations).limit(limit).offset(offset)
        if (id := self._id(name, id)) is not None:
            query = query.where(keys.c.organisation == id)
        query = query.order_by(organisations.c.name, keys.c.created_at, keys.c.id)
        return _each(views.key_view, self._rows(query))

    def ledger(
        self,
        name: str | None = None,
        limit: int | None = None,
        *,
        id: str | None = None,
        charges: bool = True,
        before: int | None = None,
    ) -> Iterator[View]:
        """Newest first; without `charges`, only what operators entered."""
        query = select(ledger).where(ledger.c.organisation == self._id(name, id))
        if not charges:
            query = query.where(ledger.c.generation_id.is_(None))
        return map(views.ledger_view, self._newest_first(query, ledger.c.id, limit, before))

    def changes(
        self,
        name: str | None = None,
        limit: int | None = None,
        *,
        id: str | None = None,
        before: int | None = None,
    ) -> Iterator[View]:
        """Newest first."""
        query = select(changes, _ORGANISATION_NAME).join(organisations)
        if (id := self._id(name, id)) is not None:
            query = query.where(changes.c.organisation == id)
        return map(views.change_view, self._newest_first(query, changes.c.id, limit, before))

    def changed_at(self, organisation_id: str, idempotency_key: str) -> int | None:
        """When the change with this idempotency key was made, if it was."""
        change = self._database.read(lambda c: earlier_change(c, organisation_id, idempotency_key))
        return int(change.created_at) if change else None

    def record(self, id: str, organisation_id: str | None = None) -> View | None:
        """One record, by its generation id or the id of its reply."""
        id = id.strip().lower().rpartition("_")[2].removeprefix("chatcmpl-")
        if not (id.isascii() and id.isalnum()):
            return None
        query = records_query(Scope(organisation_id=organisation_id)).where(usage.c.id == id)
        return next(record_views(self._columns(query, organisation_id)), None)

    def records(self, scope: Scope, limit: int | None = None, before: str | None = None) -> Iterator[View]:
        """Newest first, read a page at a time."""
        for page in self.record_pages(scope, RECORD_FIELDS, limit, before):
            yield from record_views(page)

    def record_pages(
        self, scope: Scope, fields: Sequence[str], limit: int | None = None, before: str | None = None
    ) -> Iterator[RecordColumns]:
        """Newest first. `fields` must include generation_id."""
        scope, reader = self._resolved(scope), RecordReader(fields)
        for size in _page_sizes(limit):
            page = self._columns(records_query(scope, before).limit(size), scope.organisation_id, reader)
            if not page:
                return
            before, is_last = page["generation_id"][-1], len(page["generation_id"]) < size
            yield page
            if is_last:
                return

    def page_of_records(
        self, scope: Scope, size: int, before: str | None = None, *, only_failed: bool = False
    ) -> tuple[list[View], str | None]:
        """Newest first, and the `before` of the next page.

        No index finds a key, model, user or failure, so a page searches a bounded number and may be short.
        """
        scope = self._resolved(scope)
        indexed = dataclasses.replace(scope, key=None, model=None, user=None)
        query, end = records_query(scope, before), None
        if only_failed:
            query = query.where(usage.c.outcome != "ok")
        if only_failed or indexed != scope:
            for (end,) in self._rows(records_query(indexed, before).offset(_SEARCHED_AT_ONCE).limit(1)):
                query = query.where(usage.c.id >= end)
        found = list(record_views(self._columns(query.limit(size + 1), scope.organisation_id)))
        return found[:size], found[size - 1]["generation_id"] if len(found) > size else end

    def sums(
        self,
        scope: Scope,
        by: Sequence[str] = (),
        *,
        sort: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[View]:
        """A row for each combination of the named GROUPS; with none, one row for everything.

        `sort` is a field of Sums, whose highest comes first.
        """
        scope = self._resolved(scope)
        query = sums_query(scope, by, sort).limit(limit).offset(offset)
        rows = self._rows(query, scope.organisation_id)
        return _each(lambda row: sum_view(row, by), rows)

    def timelines(
        self, scope: Scope, by: str, step: int, most: int, rank_by: str = "requests"
    ) -> dict[str | None, Timeline]:
        """Of the top `most` members of one of the GROUPS, and under None of all the rest."""
        timelines: defaultdict[str | None, Timeline] = defaultdict(dict)
        for moment, name, *sums in self._rows(
            timelines_query(self._resolved(scope), by, step, most, rank_by)
        ):
            timelines[name][moment] = Sums(*map(int, sums))
        return dict(timelines)

    def refusals(self, scope: Scope, limit: int | None = None, offset: int = 0) -> list[View]:
        """Counts by organisation and reason, highest first. Callers who were not known have None."""
        scope = self._resolved(scope)
        count = func.sum(refusals.c["count"]).label("total")
        query = select(organisations.c.name, refusals.c.reason, count).where(*scope.hours(refusals))
        query = query.outerjoin_from(refusals, organisations, organisations.c.id == refusals.c.organisation)
        if scope.organisation_id is not None:
            query = query.where(refusals.c.organisation == scope.organisation_id)
        groups = organisations.c.name, refusals.c.reason
        query = query.group_by(*groups).order_by(count.desc(), *groups).limit(limit).offset(offset)
        rows = self._rows(query, scope.organisation_id)
        return [{"organisation": name, "reason": reason, "count": int(total)} for name, reason, total in rows]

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

    def _rows(self, query: Select[Any], party: str | None = None) -> Sequence[Any]:
        return self._database.read(lambda connection: connection.execute(query).all(), party=party)

    def _columns(
        self, query: Select[Any], party: str | None, reader: RecordReader | None = None
    ) -> RecordColumns:
        read = (reader or RecordReader(RECORD_FIELDS)).read
        return self._database.read(functools.partial(read, query), party=party)

    def _newest_first(
        self, query: Select[Any], id: ColumnElement[Any], limit: int | None, before: int | None
    ) -> Iterator[Any]:
        for size in _page_sizes(limit):
            page = query if before is None else query.where(id < before)
            yield from (rows := self._rows(page.order_by(id.desc()).limit(size)))
            if len(rows) < size:
                return
            before = rows[-1].id

    def _id(self, name: str | None, id: str | None) -> str | None:
        return id if name is None else str(self._database.read(lambda c: find_organisation(c, name)).id)

    def _resolved(self, scope: Scope) -> Scope:
        id = self._id(scope.organisation, scope.organisation_id)
        return dataclasses.replace(scope, organisation=None, organisation_id=id)


def worst_state(seen: Counter[str]) -> str:
    """One word for a back end that workers may see differently."""
    return next((state for state in ("unreachable", "failing", "up", "disabled") if seen[state]), "unknown")


def _each(view: Callable[[Any], View], rows: Sequence[Any]) -> list[View]:
    """Thousands of rows would hold up the event loop."""
    return compute(lambda: list(map(view, rows))) if len(rows) > 200 else list(map(view, rows))


def _page_sizes(limit: int | None) -> Iterator[int]:
    while limit is None or limit > 0:
        yield min(limit or _PAGE, _PAGE)
        limit = limit and limit - _PAGE
