"""Tells the other workers that this one lives, and finds what dead ones left behind."""

import time
from collections.abc import Callable, Mapping

from sqlalchemy import Connection, select

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.batch import lost_settlement
from gateway.accounts.database import Database, Lane
from gateway.accounts.entries import Settlement
from gateway.accounts.tables import holds, workers

_EVERY = 3  # seconds
LEASE = 15_000  # milliseconds of silence after which a worker counts as dead


class Heartbeat:
    def __init__(
        self, database: Database, worker: str, backend_states: Callable[[], Mapping[str, str]]
    ) -> None:
        self._database, self._worker, self._backend_states = database, worker, backend_states
        self._announce = database.upsert(workers, adding=False)
        self._due = self._judge_from = 0.0
        self._last = time.monotonic()  # when the last beat that was stored began
        self._published = ""
        self.workers = 1

    def beat(self) -> list[Settlement]:
        """Beat if it is time or there is news; the settlements of dead workers' requests."""
        states = jsontext.encode(self._backend_states()).decode()
        if (began := time.monotonic()) < self._due and states == self._published:
            return []
        lost = self._database.write(
            lambda connection: self._beat(connection, states), sync=False, lane=Lane.METER
        )
        self._last, self._due, self._published = began, began + _EVERY, states
        return lost

    def hurry(self) -> None:
        self._due = 0

    def leave(self) -> None:
        gone = workers.delete().where(workers.c.id == self._worker)
        self._database.write(lambda connection: connection.execute(gone), sync=False, lane=Lane.METER)

    def _beat(self, connection: Connection, states: str) -> list[Settlement]:
        now = clock.now()
        connection.execute(self._announce, {"id": self._worker, "seen_at": now, "backends": states})
        if time.monotonic() - self._last > 2 * _EVERY:
            # Whatever kept this worker from beating may have kept the others; they get time to catch up.
            self._judge_from = time.monotonic() + 2 * _EVERY
        if time.monotonic() < self._judge_from:
            return []
        dead = select(workers.c.id).where(workers.c.seen_at < now - LEASE).with_for_update(skip_locked=True)
        connection.execute(workers.delete().where(workers.c.id.in_(dead)))
        self.workers = len(connection.execute(select(workers.c.id)).all())
        orphans = connection.execute(select(holds).where(holds.c.worker.not_in(select(workers.c.id))))
        return [lost_settlement(hold) for hold in orphans]
