"""Admits and settles a worker's requests. All that arrive during one transaction go into the next."""

import functools
import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from gateway.accounts.backend_queue import BackendQueue
from gateway.accounts.batch import BatchPoster, Result
from gateway.accounts.connection import MeterConnection
from gateway.accounts.database import TIMEOUT, Database, DatabaseUnavailable
from gateway.accounts.entries import (
    Admission,
    AdmissionRequest,
    CountAdmissionRequest,
    Entry,
    ReservationRequest,
    Settlement,
)
from gateway.accounts.heartbeat import Heartbeat
from gateway.accounts.retention import Retention
from gateway.concurrency import in_background, new_event, when_idle
from gateway.config import Settings
from gateway.errors import GatewayError

_LARGEST_BATCH = 200
_LONGEST_GATHERING = 0.025  # seconds; a busy worker does less work in fewer, larger transactions
_MAINTENANCE_EVERY = 1.0  # seconds
_RETRY_AFTER = 0.25
_WAIT_IN_AN_OUTAGE = 2 * TIMEOUT  # of a settlement
_STOPPED = "the gateway has closed it"

log = logging.getLogger("gateway")


class _Pending:
    __slots__ = ("abandoned", "entry", "posted", "result", "since")

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.result: Result = None
        self.abandoned = False
        self.posted, self.since = new_event(), time.monotonic()

    def fail(self, reason: str) -> None:
        self.result = DatabaseUnavailable(reason)
        self.posted.set()


class Meter:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        flushes: Sequence[Callable[[], None]],
        backend_states: Callable[[], Mapping[str, str]],
    ) -> None:
        worker = uuid.uuid4().hex
        self._connection, self._flushes = MeterConnection(database), flushes
        self._poster = BatchPoster(self._connection, settings.limits, worker)
        self.heartbeat = Heartbeat(database, worker, backend_states)
        caps = {name: each.concurrency for name, each in settings.backends.items() if each.concurrency}
        self.backend_queue = BackendQueue(database, worker, caps)
        self._queue: deque[_Pending] = deque()
        self._wake, self._stopped = new_event(), new_event()
        self._stopping = self.database_is_down = False
        self._maintenance_due = 0.0
        self._retention = Retention(database, settings.retention_days) if settings.retention_days else None
        in_background(self._run)

    def admit(self, request: AdmissionRequest | CountAdmissionRequest | ReservationRequest) -> Admission:
        """After TooManyInFlight or FundsReserved, the same request may be made again."""
        pending = self._submit(request)
        try:
            pending.posted.wait()  # a long queue or a busy worker is no reason to give up
            if isinstance(pending.result, GatewayError):
                raise pending.result
        except BaseException as error:
            # Unless it was plainly refused, the request may have been committed, or may yet be.
            pending.abandoned, pending.result = True, None  # the error's traceback refers to this frame
            refused = isinstance(error, GatewayError) and not isinstance(error, DatabaseUnavailable)
            if isinstance(request, AdmissionRequest) and not refused:
                self._submit(Settlement(request.id, request.organisation, None))
            raise
        assert pending.result
        return pending.result

    def settle(self, settlement: Settlement) -> bool:
        """Whether it is stored. If not, it is kept, and stored once the database is back."""
        pending = self._submit(settlement)
        pending.posted.wait()
        return pending.result is None

    def stop(self) -> None:
        if self._retention:
            self._retention.stop()
        self._stopping = True
        self._wake.set()
        self._stopped.wait(2)

    def _submit(self, entry: Entry) -> _Pending:
        self._queue.append(pending := _Pending(entry))
        self._wake.set()
        if self._stopped.is_set():
            pending.fail(_STOPPED)
        return pending

    def _run(self) -> None:
        while self._queue or not self._stopping:
            if not self._queue:
                self._wake.wait(max(self._maintenance_due - time.monotonic(), 0))
                self._wake.clear()
            if len(self._queue) < _LARGEST_BATCH:
                when_idle(_LONGEST_GATHERING)
            self._guarded(self._step)
        self._guarded(self._flush)
        self._guarded(self.heartbeat.leave)
        self._connection.close()
        self._stopped.set()
        for pending in list(self._queue):
            pending.fail(_STOPPED)

    def _flush(self) -> None:
        for flush in self._flushes:
            flush()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except DatabaseUnavailable as outage:
            if not self.database_is_down:
                log.error("The database is unavailable: %s", outage.reason)
            self.database_is_down, self._maintenance_due = True, 0
            self.heartbeat.hurry()  # the next step finds out whether it is back
            self._fail_waiting(outage.reason)
            time.sleep(_RETRY_AFTER)
        except Exception:
            log.exception("Metering failed")
            self.database_is_down = True
            self._fail_waiting("see the log")
            time.sleep(_RETRY_AFTER)

    def _step(self) -> None:
        if time.monotonic() >= self._maintenance_due:
            self._queue.extend(_Pending(lost) for lost in self.heartbeat.beat())
            self._flush()
            self._maintenance_due = time.monotonic() + _MAINTENANCE_EVERY
            if self.database_is_down:
                log.warning("The database is back")
                self.database_is_down = False
        taken = (self._queue.popleft() for _ in range(min(len(self._queue), _LARGEST_BATCH)))
        if batch := [pending for pending in taken if not pending.abandoned]:
            self._post(batch)

    def _post(self, batch: list[_Pending]) -> None:
        entries = [pending.entry for pending in batch]
        try:
            results = self._connection.transact(functools.partial(self._poster.post, entries))
        except DatabaseUnavailable:
            self._queue.extendleft(reversed(batch))
            raise
        except Exception:
            if len(batch) > 1:  # one bad entry must not fail the others, nor block the queue
                self._post_singly(batch)
                return
            log.exception("The database refused %r", entries[0])
            results = [GatewayError("The gateway could not meter this request.")]
            if isinstance(refused := entries[0], Settlement) and refused.record:
                self._submit(Settlement(refused.id, refused.organisation, None))  # its slot must come back
        for pending, result in zip(batch, results, strict=True):
            pending.result = result
            pending.posted.set()

    def _post_singly(self, batch: list[_Pending]) -> None:
        self._queue.extendleft(reversed(batch))
        for _ in batch:
            self._post([self._queue.popleft()])

    def _fail_waiting(self, reason: str) -> None:
        """Admissions fail at once. Settlements are kept for the database, and wait a while for it."""
        for _ in range(len(self._queue)):
            pending = self._queue.popleft()
            if is_kept := isinstance(pending.entry, Settlement):
                self._queue.append(pending)
            if not is_kept or time.monotonic() - pending.since > _WAIT_IN_AN_OUTAGE:
                pending.fail(reason)
