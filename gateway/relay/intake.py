"""Lets a request in before its body is read, and accounts for what it takes of this worker."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from gateway import jsontext
from gateway.accounts.callers import Caller
from gateway.accounts.slots import Slots
from gateway.apis.base import Inbound
from gateway.concurrency.fairness import FairScheduler, checkpoint
from gateway.conversation.request import Request
from gateway.errors import TooLarge
from gateway.jsontext import MOST_ELEMENTS
from gateway.relay.connection import ClientConnection
from gateway.relay.memory import BYTES_PER_ELEMENT, COPIES, MemoryBudget
from gateway.relay.request_info import RequestInfo

_WAIT_FOR_MEMORY = 10  # seconds
_COUNTS_AT_ONCE = 32  # one /context in Claude Code makes about 25


class Upload(Protocol):
    """A body that has not been read."""

    @property
    def headers(self) -> Mapping[str, str]: ...

    def read(self, make_room: Callable[[int], None]) -> bytes:
        """Calls `make_room` with the size that the body will have, before it reads that much."""


class Resources:
    """One request's share of the worker: its client's connection, its memory and its turns on the CPU."""

    def __init__(
        self, organisation: str, connection: ClientConnection, budget: MemoryBudget, scheduler: FairScheduler
    ) -> None:
        self.organisation, self.connection = organisation, connection
        self._budget, self._scheduler = budget, scheduler
        self._needs: dict[str, int] = {}
        self._held = 0

    def computing(self, *, even_if_left: bool = False) -> contextlib.AbstractContextManager[None]:
        """For work that grows with the request. It takes turns, and stops when the client leaves."""
        return self._scheduler.working(self.organisation, bool if even_if_left else self.connection.check)

    def hold(self, purpose: str, size: int) -> None:
        """Set how much memory one part of the request holds. For more, it may have to wait."""
        self._needs[purpose] = size
        more = min(sum(self._needs.values()), self._budget.largest) - self._held
        if not self._budget.change(self.organisation, more):
            until = time.monotonic() + _WAIT_FOR_MEMORY
            if not self.connection.wait_for(lambda: self._budget.change(self.organisation, more), until):
                raise self._budget.refusal(self.organisation)
        self._held += more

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
            return api.parse(body, upload.headers)

    def close(self) -> None:
        self.connection.close()
        self.hold_only(0)


class Intake:
    def __init__(self, memory: int) -> None:
        self.is_draining = False
        self._budget, self._scheduler = MemoryBudget(memory), FairScheduler()
        self._generations, self._counts = Slots(), Slots()
        self._connections: set[ClientConnection] = set()

    def generation(self, info: RequestInfo, caller: Caller) -> contextlib.AbstractContextManager[Resources]:
        return self._admitted(info, caller, self._generations, caller.concurrency)

    def token_count(self, info: RequestInfo, caller: Caller) -> contextlib.AbstractContextManager[Resources]:
        return self._admitted(info, caller, self._counts, max(caller.concurrency, _COUNTS_AT_ONCE))

    def cut_off(self) -> None:
        """End every running request with an error."""
        for connection in list(self._connections):
            connection.cut_off()

    @contextlib.contextmanager
    def _admitted(self, info: RequestInfo, caller: Caller, slots: Slots, limit: int) -> Iterator[Resources]:
        slots.acquire(caller.organisation, limit)
        resources = Resources(
            caller.organisation, ClientConnection(info.client), self._budget, self._scheduler
        )
        self._connections.add(resources.connection)
        try:
            yield resources
        finally:
            self._connections.discard(resources.connection)
            resources.close()
            slots.release(caller.organisation)
