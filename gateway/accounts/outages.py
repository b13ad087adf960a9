"""When each back end has been failing, as all workers together have seen it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from gateway.accounts import clock
from gateway.accounts.database import Database, Lane, lock_task
from gateway.accounts.names import printable
from gateway.accounts.tables import outages
from gateway.concurrency import quick_lock

_KEPT = 100  # for each back end
_LONGEST_ERROR = 500
_SAME_OUTAGE_WITHIN = clock.MINUTE  # or a back end that comes and goes would fill the history


@dataclass(slots=True)
class _Failures:
    first_at: int
    last_at: int = 0
    count: int = 0
    last_error: str = ""


class OutageLog:
    """`failed` and `succeeded` only touch memory. The meter stores what they noted, once a second."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._failures: dict[str, _Failures] = {}
        self._successes: dict[str, int] = {}
        self._lock = quick_lock()

    def failed(self, backend: str, error: str) -> None:
        """`error` is shown to the operator, and must hold no text of a prompt."""
        with self._lock:
            now = clock.now()
            failures = self._failures.setdefault(backend, _Failures(now))
            failures.last_at, failures.last_error = now, printable(error, _LONGEST_ERROR)
            failures.count += 1
            self._successes.pop(backend, None)

    def succeeded(self, backend: str) -> None:
        with self._lock:
            self._successes[backend] = clock.now()

    def history(self, backend: str | None = None, limit: int = _KEPT) -> list[dict[str, Any]]:
        """Newest first. An outage that still lasts has no `ended_at`."""
        query = select(outages).order_by(outages.c.started_at.desc()).limit(limit)
        if backend is not None:
            query = query.filter_by(backend=backend)
        return [
            {
                name: value and clock.iso(value) if name.endswith("_at") else value
                for name, value in row.items()
            }
            for row in self._database.read(lambda connection: connection.execute(query).mappings().all())
        ]

    def flush(self) -> None:
        with self._lock:
            failures, self._failures = self._failures, {}
            successes, self._successes = self._successes, {}

        def store(connection: Connection) -> None:
            lock_task(connection, "outages")
            for backend, noted in failures.items():
                _add_failures(connection, backend, noted)
            for backend, moment in successes.items():
                lasting = outages.update().filter_by(backend=backend, ended_at=None)
                connection.execute(lasting.where(outages.c.last_failed_at <= moment).values(ended_at=moment))

        if failures or successes:
            self._database.write(store, sync=False, lane=Lane.METER)


def _add_failures(connection: Connection, backend: str, noted: _Failures) -> None:
    newest_first = select(outages).filter_by(backend=backend).order_by(outages.c.started_at.desc())
    last = connection.execute(newest_first.limit(1)).first()
    news = {"last_failed_at": noted.last_at, "last_error": noted.last_error, "ended_at": None}
    if last and (last.ended_at is None or noted.first_at - last.ended_at < _SAME_OUTAGE_WITHIN):
        # Another worker may already have stored something later.
        is_latest = noted.last_at >= (last.ended_at or last.last_failed_at)
        same = outages.update().filter_by(backend=backend, started_at=last.started_at)
        connection.execute(same.values(failures=last.failures + noted.count, **news if is_latest else {}))
        return
    first = {"backend": backend, "started_at": noted.first_at, "failures": noted.count}
    connection.execute(outages.insert(), first | news)
    if old := connection.execute(newest_first.offset(_KEPT).limit(1)).first():
        connection.execute(
            outages.delete().filter_by(backend=backend).where(outages.c.started_at <= old.started_at)
        )
