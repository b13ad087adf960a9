"""Lets a request in before its body is read, and accounts for what it takes of this worker."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from gateway import jsontext
from gateway.accounts.backend_queue import BackendQueue
from gateway.accounts.callers import Caller
from gateway.allocator import return_freed_memory
from gateway.apis.base import Inbound
from gateway.concurrency.fairness import FairScheduler, Job, checkpoint
from gateway.config import Settings
from gateway.conversation.request import Request
from gateway.errors import TooLarge
from gateway.jsontext import MOST_ELEMENTS
from gateway.relay.backend_places import BackendPlaces
from gateway.relay.connection import ClientConnection
from gateway.relay.memory import BYTES_PER_ELEMENT, COPIES, MemoryBudget
from gateway.relay.reply import Reply, Step
from gateway.relay.request_info import RequestInfo
from gateway.relay.slots import Slot, Slots
from gateway.routing.router import Target

_WAIT_FOR_MEMORY = 10  # seconds
_HELD_UNIT = 8192  # bytes; a connection's own buffers are larger than what is rounded off
_VERY_LARGE = 96 * 2**20  # bytes that one request holds
_COUNTS_AT_ONCE = 32  # one /context in Claude Code makes about 25


class Upload(Protocol):
    """A body that has not been read."""

    @property
    def headers(self) -> Mapping[str, str]: ...

    def read(self, make_room: Callable[[int], None]) -> bytes:
        """Calls `make_room` with the size that the body will have, before it reads that much."""


class Deadlines(Struct, frozen=True):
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
        backends: BackendPlaces | None = None,  # without it, no back end's cap applies
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self._backends, self._on_close = backends, on_close
        self.organisation, self.connection = organisation, connection
        self._budget, self._share = budget, scheduler.share_of(organisation)
        self._needs: dict[str, int] = {}
        self._held = 0

    def computing(self, *, even_if_left: bool = False) -> Job:
        """For work that grows with the request. It takes turns, and stops when the client leaves."""
        if self._held > _VERY_LARGE:
            return_freed_memory()  # what the last step left behind would add to this one's peak
        return Job(self._share, bool if even_if_left else self.connection.check)

    def take_place(self, target: Target, reply: Reply) -> Step[contextlib.AbstractContextManager[object]]:
        """At a back end that has a cap. Leaving the context gives the place back."""
        if not (target.backend.concurrency and self._backends):
            return contextlib.nullcontext()
        return (yield from self._backends.take(target, self.organisation, reply))

    def hold(self, purpose: str, size: int) -> None:
        """Set how much memory one part of the request holds. For more, it may have to wait."""
        self._needs[purpose] = size
        more = min(sum(self._needs.values()) // _HELD_UNIT * _HELD_UNIT, self._budget.largest) - self._held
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
        self._on_close()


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

    def generation(self, info: RequestInfo, caller: Caller) -> Resources:
        slot = Slot(caller.organisation, caller.key_id, caller.concurrency, caller.key_concurrency)
        return self._admit(info, self.slots, slot)

    def token_count(self, info: RequestInfo, caller: Caller) -> Resources:
        slot = Slot(caller.organisation, caller.key_id, max(caller.concurrency, _COUNTS_AT_ONCE))
        return self._admit(info, self._count_slots, slot)

    def cut_off(self) -> None:
        """End every running request with an error."""
        for connection in list(self._connections):
            connection.cut_off()

    def _admit(self, info: RequestInfo, slots: Slots, slot: Slot) -> Resources:
        """The caller must close them."""
        self._connections.add(connection := ClientConnection(info.client))
        leave = functools.partial(self._leave, connection, slots, slot)
        resources = Resources(
            slot.organisation, connection, self._budget, self._scheduler, self._backends, leave
        )
        try:
            slots.acquire(slot, connection, self.deadlines(info).slot)
        except BaseException:
            resources.close()
            raise
        self._scheduler.share_among(len(self.slots) + len(self._count_slots))
        return resources

    def _leave(self, connection: ClientConnection, slots: Slots, slot: Slot) -> None:
        self._connections.discard(connection)
        slots.release(slot)
        self._scheduler.share_among(len(self.slots) + len(self._count_slots))
