"""Reads usage records a page at a time. A page is held by column, which makes long exports quick."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, Table, select

from gateway.accounts import clock
from gateway.accounts.sums import Scope
from gateway.accounts.tables import keys, organisations, usage
from gateway.accounts.views import RECORD_JSON_FIELDS, View
from gateway.money import format_amount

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


def read_columns(connection: Connection, query: Select[Any], fields: Sequence[str]) -> RecordColumns:
    """Empty if there are no records."""
    stored = list(dict.fromkeys(_STORED_IN.get(field, field) for field in fields))
    with connection.execute(query.with_only_columns(*(usage.c[name] for name in stored))) as result:
        rows = result.cursor.fetchall()  # the driver's own tuples
    if not rows:
        return {}
    values = dict(zip(stored, zip(*rows, strict=True), strict=True))
    return {field: _shown(connection, field, values[_STORED_IN.get(field, field)]) for field in fields}


def record_views(columns: RecordColumns) -> Iterator[View]:
    loaded = (map(RECORD_JSON_FIELDS[f], v) if f in RECORD_JSON_FIELDS else v for f, v in columns.items())
    return (dict(zip(columns, row, strict=True)) for row in zip(*loaded, strict=True))


def _shown(connection: Connection, field: str, values: Sequence[Any]) -> Sequence[Any]:
    match field:
        case "started_at":
            return list(map(clock.iso, values))
        case "cost":
            return list(map(format_amount, values))
        case "organisation":
            return _names(connection, organisations, values)
        case "key_name":
            return _names(connection, keys, values)
        case "estimated" | "priced":
            return list(map(_BOOLEANS.get, values))
    return values


def _names(connection: Connection, table: Table, ids: Sequence[str]) -> list[str | None]:
    rows = connection.execute(select(table.c.id, table.c.name).where(table.c.id.in_(set(ids))))
    return list(map({row.id: row.name for row in rows}.get, ids))
