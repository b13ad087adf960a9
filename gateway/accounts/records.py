"""Reads usage records a page at a time. A page is held by column, which makes long exports quick."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, Table, select

from gateway.accounts import clock
from gateway.accounts.sums import Scope
from gateway.accounts.tables import keys, organisations, usage
from gateway.accounts.views import RECORD_JSON_FIELDS, View
from gateway.money import format_amounts

# Each field's values. Those of RECORD_JSON_FIELDS are still JSON text, or None for an empty one.
RecordColumns = dict[str, Sequence[Any]]

_STORED_IN = {"generation_id": "id", "key_name": "key_id"}
_BOOLEANS = {0: False, 1: True}  # as SQLite has them


def records_query(scope: Scope, before: str | None = None) -> Select[Any]:
    """Newest first."""
    query = select(usage.c.id).where(*scope.conditions(usage)).order_by(usage.c.id.desc())
    if scope.since is not None:
        query = query.where(usage.c.id >= clock.first_id_at(scope.since))
    # One upper bound: of two, SQLite may start from the wrong one, and read it all again for each page.
    ends = [before] if before else []
    if scope.until is not None:
        ends.append(clock.first_id_at(scope.until))
    return query.where(usage.c.id < min(ends)) if ends else query


class RecordReader:
    """For one listing, during which it remembers the names of organisations and keys."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._sources = {field: _STORED_IN.get(field, field) for field in fields}
        self._names: dict[Table, dict[str, str | None]] = {organisations: {}, keys: {}}

    def read(self, query: Select[Any], connection: Connection) -> RecordColumns:
        """Empty if there are no records."""
        stored = list(dict.fromkeys(self._sources.values()))
        with connection.execute(query.with_only_columns(*(usage.c[name] for name in stored))) as result:
            rows = result.cursor.fetchall()  # the driver's own tuples
        if not rows:
            return {}
        values = dict(zip(stored, zip(*rows, strict=True), strict=True))
        return {field: self._shown(connection, field, values[name]) for field, name in self._sources.items()}

    def _shown(self, connection: Connection, field: str, values: Sequence[Any]) -> Sequence[Any]:
        match field:
            case "started_at":
                return clock.iso_each(values)
            case "cost":
                return format_amounts(values)
            case "organisation":
                return self._named(connection, organisations, values)
            case "key_name":
                return self._named(connection, keys, values)
            case "estimated" | "priced":
                return list(map(_BOOLEANS.get, values))
        return values

    def _named(self, connection: Connection, table: Table, ids: Sequence[str]) -> list[str | None]:
        names = self._names[table]
        if unknown := set(ids).difference(names):
            rows = connection.execute(select(table.c.id, table.c.name).where(table.c.id.in_(unknown)))
            names |= dict.fromkeys(unknown) | {row.id: row.name for row in rows}
        return list(map(names.get, ids))


def record_views(columns: RecordColumns) -> Iterator[View]:
    loaded = (map(RECORD_JSON_FIELDS[f], v) if f in RECORD_JSON_FIELDS else v for f, v in columns.items())
    return (dict(zip(columns, row, strict=True)) for row in zip(*loaded, strict=True))
