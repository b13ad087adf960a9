"""Shares a few database connections fairly."""

import contextlib
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

from gateway.concurrency import new_event
from gateway.errors import RateLimited

MOST_WAITING = 100  # for each party


class FairSemaphore:
    """Serves the waiting parties in rotation, and gives no party more than one place at a time."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._holders: set[Hashable] = set()
        self._waiting: dict[Hashable, deque[Any]] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def turn(self, party: Hashable, seconds: int) -> Iterator[None]:
        """Raises TimeoutError if the turn does not come."""
        granted = new_event()
        with self._lock:
            queue = self._waiting.setdefault(party, deque())
            if len(queue) >= MOST_WAITING:
                raise RateLimited("Too many queries are waiting. Try again.", headers={"retry-after": "1"})
            queue.append(granted)
            self._grant()
        try:
            # In short steps, so that time during which the worker was busy counts for little.
            if not any(granted.wait(0.5) for _ in range(2 * seconds)):
                raise TimeoutError
            yield
        finally:
            with self._lock:
                if granted.is_set():
                    self._holders.remove(party)
                    if party in self._waiting:
                        self._waiting[party] = self._waiting.pop(party)  # to the back
                    self._grant()
                else:
                    self._remove(party, granted)

    def _grant(self) -> None:
        if len(self._holders) < self._size:
            for party, queue in self._waiting.items():
                if party not in self._holders:
                    self._holders.add(party)
                    queue[0].set()
                    self._remove(party, queue[0])
                    return

    def _remove(self, party: Hashable, waiter: Any) -> None:
        self._waiting[party].remove(waiter)
        if not self._waiting[party]:
            del self._waiting[party]
