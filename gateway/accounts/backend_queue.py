"""Shares a back end's cap on requests in flight between organisations, over all workers.

Each request that holds or wants a place has a row. Every worker with such requests keeps its rows up to date
and hands out the free places, in one transaction under one lock.
"""

import contextlib
import functools
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from gateway.accounts import clock
from gateway.accounts.database import Database, DatabaseUnavailable, Lane, lock_task
from gateway.accounts.tables import backend_places as places
from gateway.accounts.tables import workers
from gateway.concurrency import in_background, new_event

_POLL_INTERVAL = 0.05  # seconds, while a request waits for a place that another worker may free
_RETRY_AFTER = 1.0


@dataclass(slots=True)
class QueuePlace:
    backend: str
    organisation: str
    wake: Callable[[], None]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    is_granted: bool = False


class BackendQueue:
    def __init__(self, database: Database, worker: str, caps: Mapping[str, int]) -> None:
        self._database, self._worker, self._caps = database, worker, caps
        self._places: dict[str, QueuePlace] = {}
        self._changed = new_event()
        self._lock = threading.Lock()
        self._is_running = False

    @contextlib.contextmanager
    def place(self, backend: str, organisation: str, wake: Callable[[], None]) -> Iterator[QueuePlace]:
        """A place in the queue. `wake` is called once it is granted."""
        place = QueuePlace(backend, organisation, wake)
        with self._lock:
            self._places[place.id] = place
            must_start, self._is_running = not self._is_running, True
        if must_start:
            in_background(self._run)
        self._changed.set()
        try:
            yield place
        finally:
            with self._lock:
                del self._places[place.id]
            self._changed.set()

    def _run(self) -> None:
        while True:
            self._changed.clear()
            with self._lock:
                ours = dict(self._places)
            try:
                granted = self._database.write(
                    functools.partial(self._sync, ours), sync=False, lane=Lane.METER
                )
            except DatabaseUnavailable:
                self._changed.wait(_RETRY_AFTER)
                continue
            for place in ours.values():
                if place.id in granted and not place.is_granted:
                    place.is_granted = True
                    place.wake()
            with self._lock:
                if not (ours or self._places):
                    self._is_running = False
                    return
            self._changed.wait(
                None if all(each.is_granted for each in ours.values()) and ours else _POLL_INTERVAL
            )

    def _sync(self, ours: Mapping[str, QueuePlace], connection: Connection) -> set[str]:
        """Returns the ids of all the places that are granted."""
        lock_task(connection, "back-end places")
        living = {self._worker, *connection.scalars(select(workers.c.id))}
        rows, gone = [], []
        for row in connection.execute(select(places)).mappings():
            is_gone = row["worker"] not in living or (row["worker"] == self._worker and row["id"] not in ours)
            if is_gone:
                gone.append(row["id"])
            else:
                rows.append(dict(row))
        new = self._new_rows(rows, ours)
        granted = [id for backend, cap in self._caps.items() for id in _grant([*rows, *new], backend, cap)]
        if gone:
            connection.execute(places.delete().where(places.c.id.in_(gone)))
        if new:
            connection.execute(places.insert(), new)
        if granted:
            connection.execute(places.update().where(places.c.id.in_(granted)).values(granted=True))
        return {*granted, *(row["id"] for row in rows if row["granted"])}

    def _new_rows(
        self, rows: Sequence[dict[str, Any]], ours: Mapping[str, QueuePlace]
    ) -> list[dict[str, Any]]:
        """An organisation's next request gets the round after its last, and never one that is over."""
        rounds: defaultdict[tuple[str, str], int] = defaultdict(int)
        current: dict[str, int] = {}
        for row in rows:
            backend, who = row["backend"], (row["backend"], row["organisation"])
            rounds[who] = max(rounds[who], row["round"] + 1)
            current[backend] = min(current.get(backend, row["round"]), row["round"])
        new, known = [], {row["id"] for row in rows}
        for place in (place for place in ours.values() if place.id not in known):
            who = place.backend, place.organisation
            rounds[who] = max(rounds[who], current.get(place.backend, 0)) + 1
            new.append(
                {"id": place.id, "worker": self._worker, "backend": who[0], "organisation": who[1]}
                | {"round": rounds[who] - 1, "queued_at": clock.now(), "granted": place.is_granted}
            )
        return new


def _grant(rows: Sequence[dict[str, Any]], backend: str, cap: int) -> Iterator[str]:
    """Each free place goes to the organisation that holds the fewest, and among equals by rounds."""
    held = Counter(row["organisation"] for row in rows if row["backend"] == backend and row["granted"])
    waiting = [row for row in rows if row["backend"] == backend and not row["granted"]]
    while waiting and held.total() < cap:
        first = min(waiting, key=lambda row: (held[row["organisation"]], row["round"], row["queued_at"]))
        waiting.remove(first)
        held[first["organisation"]] += 1
        yield first["id"]
