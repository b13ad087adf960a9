"""A worker's one writer: whatever gathers while a transaction runs goes into the next."""

import functools
import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping

from gateway.accounts.batch import BatchPoster, Verdict
from gateway.accounts.counters import Counters
from gateway.accounts.database import PATIENCE, Database, DatabaseUnavailable
from gateway.accounts.entries import Admission, AdmissionRequest, CountAdmissionRequest, Entry, Settlement
from gateway.accounts.heartbeat import Heartbeat
from gateway.accounts.writer import Writer
from gateway.concurrency import in_background, new_event
from gateway.config import Limits
from gateway.errors import GatewayError

_LARGEST_BATCH = 200
_CHORES_EVERY = 1.0  # seconds
_RETRY_AFTER = 0.25
_WAIT = 2 * PATIENCE

log = logging.getLogger("gateway")


class _Ticket:
    __slots__ = ("abandoned", "entry", "posted", "verdict")

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.verdict: Verdict = None
        self.abandoned = False
        self.posted = new_event()


class Meter:
    def __init__(
        self,
        database: Database,
        defaults: Limits,
        counters: Counters,
        backend_states: Callable[[], Mapping[str, str]],
    ) -> None:
        worker = uuid.uuid4().hex
        self._writer, self._counters = Writer(database), counters
        self._poster = BatchPoster(self._writer, defaults, worker)
        self.heartbeat = Heartbeat(database, worker, backend_states)
        self._queue: deque[_Ticket] = deque()
        self._wake, self._stopped = new_event(), new_event()
        self._stopping = self.is_away = False
        self._chores_due = 0.0
        in_background(self._run)

    def admit(self, claim: AdmissionRequest | CountAdmissionRequest) -> Admission:
        ticket = self._submit(claim)
        try:
            if not ticket.posted.wait(_WAIT):
                raise DatabaseUnavailable("no answer in time")
            if isinstance(ticket.verdict, GatewayError):
                raise ticket.verdict
        except BaseException as error:
            # Unless it was plainly refused, the claim may have been committed, or may yet be.
            ticket.abandoned = True
            refused = isinstance(error, GatewayError) and not isinstance(error, DatabaseUnavailable)
            if isinstance(claim, AdmissionRequest) and not refused:
                self._submit(Settlement(claim.id, claim.organisation, None))
            raise
        assert ticket.verdict
        return ticket.verdict

    def settle(self, settlement: Settlement) -> bool:
        """Whether it is stored. If not, it is kept, and stored once the database is back."""
        ticket = self._submit(settlement)
        return ticket.posted.wait(_WAIT) and ticket.verdict is None

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._stopped.wait(2)

    def _submit(self, entry: Entry) -> _Ticket:
        self._queue.append(ticket := _Ticket(entry))
        self._wake.set()
        return ticket

    def _run(self) -> None:
        while self._queue or not self._stopping:
            if not self._queue:
                self._wake.wait(max(self._chores_due - time.monotonic(), 0))
                self._wake.clear()
            self._guarded(self._take_turn)
        self._guarded(self._counters.flush)
        self._guarded(self.heartbeat.leave)
        self._writer.close()
        self._stopped.set()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except DatabaseUnavailable as away:
            if not self.is_away:
                log.error("The database is away: %s", away.reason)
            self.is_away, self._chores_due = True, 0
            self.heartbeat.hurry()  # the next turn finds out whether it is back
            self._refuse_claims(away)
            time.sleep(_RETRY_AFTER)
        except Exception:
            log.exception("Book-keeping failed")
            self._refuse_claims(DatabaseUnavailable("see the log"))
            time.sleep(_RETRY_AFTER)

    def _take_turn(self) -> None:
        if time.monotonic() >= self._chores_due:
            self._queue.extend(_Ticket(lost) for lost in self.heartbeat.beat())
            self._counters.flush()
            self._chores_due = time.monotonic() + _CHORES_EVERY
            if self.is_away:
                log.warning("The database is back")
                self.is_away = False
        taken = (self._queue.popleft() for _ in range(min(len(self._queue), _LARGEST_BATCH)))
        if batch := [ticket for ticket in taken if not ticket.abandoned]:
            self._post(batch)

    def _post(self, batch: list[_Ticket]) -> None:
        entries = [ticket.entry for ticket in batch]
        try:
            verdicts = self._writer.transact(functools.partial(self._poster.post, entries))
        except DatabaseUnavailable:
            self._queue.extendleft(reversed(batch))
            raise
        except Exception:
            if len(batch) > 1:  # one bad entry must not fail the others, nor block the queue
                self._post_singly(batch)
                return
            log.exception("The database refused %r", entries[0])
            verdicts = [GatewayError("The gateway could not meter this request.")]
            if isinstance(refused := entries[0], Settlement) and refused.record:
                self._submit(Settlement(refused.id, refused.organisation, None))  # its slot must come back
        for ticket, verdict in zip(batch, verdicts, strict=True):
            ticket.verdict = verdict
            ticket.posted.set()

    def _post_singly(self, batch: list[_Ticket]) -> None:
        self._queue.extendleft(reversed(batch))
        for _ in batch:
            self._post([self._queue.popleft()])

    def _refuse_claims(self, away: DatabaseUnavailable) -> None:
        """Claims are answered at once; settlements wait for the database."""
        for _ in range(len(self._queue)):
            ticket = self._queue.popleft()
            if isinstance(ticket.entry, Settlement):
                self._queue.append(ticket)
            else:
                ticket.verdict = DatabaseUnavailable(away.reason)
                ticket.posted.set()
