"""Metric counters and counts of refusals, summed in the database so that any worker can report for all."""

import bisect
import contextlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sqlalchemy import Table, select

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.callers import KeyExpired
from gateway.accounts.database import Database, Lane
from gateway.accounts.entries import Record
from gateway.accounts.quota import FundsReserved, RateExceeded, Revoked, Suspended, TooManyInFlight, Unpriced
from gateway.accounts.tables import counters, refusals
from gateway.concurrency import quick_lock
from gateway.errors import GatewayError
from gateway.money import UNIT

Labels = tuple[str, ...]
Increment = tuple[tuple[str, Labels], float]  # a metric's name and labels, and the amount

FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, float("inf"))  # seconds

_MOST_PENDING = 100_000
_REASONS: dict[type, str] = {
    TooManyInFlight: "concurrency",
    RateExceeded: "rate",
    FundsReserved: "funds_reserved",
    Suspended: "suspended",
    Revoked: "key_revoked",
    KeyExpired: "key_expired",
    Unpriced: "unpriced_model",
}


class _PendingSums:
    """Amounts that wait in memory to be added to a table."""

    def __init__(self, database: Database, table: Table, row: Callable[..., dict[str, Any]]) -> None:
        self._database, self._add, self._row = database, database.upsert(table, adding=True), row
        self._amounts: dict[tuple[Any, ...], float] = {}
        self._lock = quick_lock()

    def add(self, increments: Iterable[tuple[tuple[Any, ...], float]]) -> None:
        with self._lock:
            amounts = self._amounts
            for key, amount in increments:
                if key in amounts:
                    amounts[key] += amount
                elif len(amounts) < _MOST_PENDING:
                    amounts[key] = amount

    def flush(self, lane: Lane) -> None:
        with self._lock:
            amounts, self._amounts = self._amounts, {}
        # In one order everywhere, so that two workers cannot deadlock.
        if rows := [self._row(*key, amount) for key, amount in sorted(amounts.items())]:
            try:
                self._database.write(lambda c: c.execute(self._add, rows), sync=False, lane=lane)
            except Exception:
                self.add(amounts.items())
                raise


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._metrics = _PendingSums(database, counters, _metric_row)
        self._refusals = _PendingSums(database, refusals, _refusal_row)
        self._uncounted: deque[Record] = deque(maxlen=_MOST_PENDING)  # quicker to count all together

    def count_request(self, record: Record) -> None:
        self._uncounted.append(record)

    def count_refusal(self, organisation: str | None, error: GatewayError) -> None:
        """For a request that leaves no record. `organisation` is the caller's, if the caller is known."""
        reason = _REASONS.get(type(error)) or error.type.removesuffix("_error")
        hour = clock.now() // clock.HOUR * clock.HOUR
        organisation = organisation or error.organisation or ""
        self._refusals.add([((hour, organisation, reason), 1)])
        self._metrics.add([(("refusals", (organisation, reason, str(error.status))), 1)])

    def flush(self, lane: Lane = Lane.METER) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._metrics.add(_increments(self._uncounted.popleft()))
        self._metrics.flush(lane)
        self._refusals.flush(lane)

    def totals(self) -> dict[str, dict[Labels, float]]:
        self.flush(Lane.GENERAL)
        totals: defaultdict[str, dict[Labels, float]] = defaultdict(dict)
        for name, labels, value in self._database.read(lambda c: c.execute(select(counters)).all()):
            totals[name][tuple(jsontext.ANY.decode(labels))] = value
        return totals


def _increments(record: Record) -> Iterator[Increment]:
    who = record.organisation, record.model
    yield ("requests", (*who, record.backend, record.outcome)), 1
    yield ("tokens", (*who, "input")), record.input_tokens
    yield ("tokens", (*who, "cached")), record.cached_tokens
    yield ("tokens", (*who, "cache_write")), record.cache_write_tokens
    yield ("tokens", (*who, "output")), record.output_tokens
    yield ("cost", who), record.cost / UNIT
    if record.first_token_ms is not None:
        seconds = record.first_token_ms / 1000
        bucket = FIRST_TOKEN_BUCKETS[bisect.bisect_left(FIRST_TOKEN_BUCKETS, seconds)]
        yield ("first_token_bucket", (record.model, str(bucket))), 1
        yield ("first_token_sum", (record.model,)), seconds


def _metric_row(name: str, labels: Labels, value: float) -> dict[str, Any]:
    return {"name": name, "labels": jsontext.encode(labels).decode(), "value": value}


def _refusal_row(hour: int, organisation: str, reason: str, count: int) -> dict[str, Any]:
    return {"hour": hour, "organisation": organisation, "reason": reason, "count": count}
