"""Lets a request in before its body is read, and accounts for what it takes of this worker."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from gateway import jsontext
from gateway.accounts.backend_queue import BackendQueue
from gateway.accounts.callers import Caller
from gateway.apis.base import Inbound
from gateway.concurrency.fairness import FairScheduler, checkpoint
from gateway.config import Settings
from gateway.conversation.request import Request
from gateway.errors import TooLarge
from gateway.jsontext import MOST_ELEMENTS
from gateway.relay.backend_places import BackendPlaces
from gateway.relay.connection import ClientConnection
from gateway.relay.memory import BYTES_PER_ELEMENT, COPIES, MemoryBudget, return_freed_memory
from gateway.relay.request_info import RequestInfo
from gateway.relay.slots import Slot, Slots

_WAIT_FOR_MEMORY = 10  # seconds
_VERY_LARGE = 96 * 2**20  # bytes that one request holds
_COUNTS_AT_ONCE = 32  # one /context in Claude Code makes about 25


class Upload(Protocol):
    """A body that has not been read."""

    @property
    def headers(self) -> Mapping[str, str]: ...

    def read(self, make_room: Callable[[int], None]) -> bytes:
        """Calls `make_room` with the size that the body will have, before it reads that much."""


class Deadlines(NamedTuple):
    """Until when a request waits for what other requests hold, on the monotonic clock."""

    slot: float
    funds: float


class Resources:
    """One request's share of the worker: its client's connection, its memory and its turns on the CPU."""

    def __init__(
        self,
        organisation: str,
        connection: ClientConnection,
        budget: MemoryBudget,
        scheduler: FairScheduler,
        backends: BackendPlaces | None = None,
    ) -> None:
        self.backends = backends  # without it, no back end's cap applies
        self.organisation, self.connection = organisation, connection
        self._budget, self._share = budget, scheduler.share_of(organisation)
        self._needs: dict[str, int] = {}
        self._held = 0

    def computing(self, *, even_if_left: bool = False) -> contextlib.AbstractContextManager[None]:
        """For work that grows with the request. It takes turns, and stops when the client leaves."""
        if self._held > _VERY_LARGE:
            return_freed_memory()  # what the last step left behind would add to this one's peak
        return self._share.working(bool if even_if_left else self.connection.check)

    def hold(self, purpose: str, size: int) -> None:
        """Set how much memory one part of the request holds. For more, it may have to wait."""
        self._needs[purpose] = size
        more = min(sum(self._needs.values()), self._budget.largest) - self._held
        if more and not self._budget.change(self.organisation, more):
            self._wait_for_memory(more)
        self._held += more

    def _wait_for_memory(self, more: int) -> None:
        tries, until = itertools.count(), time.monotonic() + _WAIT_FOR_MEMORY
        while not self._budget.change(self.organisation, more):
            if not self.connection.back_off(next(tries), until):
                raise self._budget.refusal(self.organisation)

    def hold_only(self, size: int) -> None:
        """The request has been let go, but for this much."""
        self._needs.clear()
        self.hold("kept", min(size, self._held))

    def parse(self, upload: Upload, api: Inbound) -> Request:
        with self.computing():
            body = upload.read(lambda size: self.hold("body", size * COPIES))
            if (elements := jsontext.count_elements(body)) > MOST_ELEMENTS:
                raise TooLarge(f"The body has more than {MOST_ELEMENTS:,} keys and values.")
            self.hold("elements", elements * BYTES_PER_ELEMENT)
            checkpoint()
            return api.parse(
                body, upload.headers, self._budget.cache_reader(self.organisation, api.PATH, body)
            )

    def close(self) -> None:
        self.connection.close()
        self.hold_only(0)


class Intake:
    def __init__(self, settings: Settings, backend_queue: Callable[[], BackendQueue]) -> None:
        self._backends = BackendPlaces(backend_queue, settings.queue_timeout)
        self.is_draining = False
        self._queue, self._queue_timeout = settings.queue, settings.queue_timeout
        self._budget, self._scheduler = MemoryBudget(settings.request_memory * 2**20), FairScheduler()
        self.slots, self._count_slots = Slots(), Slots()
        self._connections: set[ClientConnection] = set()

    def deadlines(self, info: RequestInfo) -> Deadlines:
        """Agents wait for a slot, because they fail a whole task over one 429."""
        until = info.began + self._queue_timeout
        return Deadlines(
            until if self._queue == "all" or (self._queue == "agents" and info.session) else 0, until
        )

    def generation(self, info: RequestInfo, caller: Caller) -> contextlib.AbstractContextManager[Resources]:
        slot = Slot(caller.organisation, caller.key_id, caller.concurrency, caller.key_concurrency)
        return self._admitted(info, self.slots, slot)

    def token_count(self, info: RequestInfo, caller: Caller) -> contextlib.AbstractContextManager[Resources]:
        slot = Slot(caller.organisation, caller.key_id, max(caller.concurrency, _COUNTS_AT_ONCE))
        return self._admitted(info, self._count_slots, slot)

    def cut_off(self) -> None:
        """End every running request with an error."""
        for connection in list(self._connections):
            connection.cut_off()

    @contextlib.contextmanager
    def _admitted(self, info: RequestInfo, slots: Slots, slot: Slot) -> Iterator[Resources]:
        self._connections.add(connection := ClientConnection(info.client))
        resources = Resources(slot.organisation, connection, self._budget, self._scheduler, self._backends)
        try:
            slots.acquire(slot, connection, self.deadlines(info).slot)
            yield resources
        finally:
            self._connections.discard(connection)
            resources.close()
            slots.release(slot)
