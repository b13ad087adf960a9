"""Metric counters, summed in the database so that any worker can report for all of them."""

import threading
from collections import defaultdict

from sqlalchemy import select

from gateway import jsontext
from gateway.accounts.database import Database
from gateway.accounts.tables import counters

Labels = tuple[str, ...]


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._add = database.upsert(counters, adding=True)
        self._pending: defaultdict[tuple[str, Labels], float] = defaultdict(float)
        self._lock = threading.Lock()

    def add(self, *increments: tuple[str, Labels, float]) -> None:
        with self._lock:
            for name, labels, amount in increments:
                self._pending[name, labels] += amount

    def flush(self) -> None:
        with self._lock:
            pending, self._pending = self._pending, defaultdict(float)
        if not pending:
            return
        rows = [  # in one order everywhere, so that two workers cannot deadlock
            {"name": name, "labels": jsontext.encode(labels).decode(), "value": value}
            for (name, labels), value in sorted(pending.items())
        ]
        try:
            self._database.write(lambda connection: connection.execute(self._add, rows), sync=False)
        except Exception:
            self.add(*((name, labels, value) for (name, labels), value in pending.items()))
            raise

    def totals(self) -> dict[str, dict[Labels, float]]:
        self.flush()
        totals: defaultdict[str, dict[Labels, float]] = defaultdict(dict)
        for name, labels, value in self._database.read(lambda c: c.execute(select(counters)).all()):
            totals[name][tuple(jsontext.ANY.decode(labels))] = value
        return totals
