"""Shares a worker's CPU between organisations.

Slow work runs inside `FairScheduler.working` and calls `checkpoint` as it goes. An organisation computes for
one time slice, however many requests it has, and then everything else gets a turn.
"""

import contextlib
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from gateway.concurrency import new_event

_TIME_SLICE = 0.005  # seconds
_YIELD = 0.0005  # with a sleep of 0, gevent would not poll its sockets
_MOST_ORGANISATIONS = 10_000


class _Share:
    """What one organisation has used of its time slice, and its jobs that wait for the next one."""

    def __init__(self) -> None:
        self.used = 0.0
        self._waiting: deque[Any] = deque()
        self._lock = threading.Lock()

    def wait_for_slice(self) -> None:
        with self._lock:
            self._waiting.append(turn := new_event())
            self._waiting[0].set()
        try:
            turn.wait()
            time.sleep(_YIELD)
            self.used = 0.0
        finally:
            with self._lock:
                self._waiting.remove(turn)
                if self._waiting:
                    self._waiting[0].set()


@dataclass(slots=True)
class _Job:
    share: _Share
    check_wanted: Callable[[], object]
    resumed_at: float


_current_job: contextvars.ContextVar[_Job | None] = contextvars.ContextVar("job", default=None)


class FairScheduler:
    def __init__(self) -> None:
        self._shares: LRUCache[str, _Share] = LRUCache(_MOST_ORGANISATIONS)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def working(self, organisation: str, check_wanted: Callable[[], object]) -> Iterator[None]:
        """`check_wanted` raises once nobody waits for the result."""
        with self._lock:
            share = self._shares.get(organisation) or self._shares.setdefault(organisation, _Share())
        token = _current_job.set(job := _Job(share, check_wanted, time.monotonic()))
        try:
            checkpoint()
            yield
        finally:
            share.used += time.monotonic() - job.resumed_at
            _current_job.reset(token)


def checkpoint() -> None:
    """Let others run if the time slice is over. Call it every few milliseconds in a long loop."""
    job = _current_job.get()
    if job and job.share.used + (used := time.monotonic() - job.resumed_at) > _TIME_SLICE:
        job.share.used += used
        try:
            job.share.wait_for_slice()
        finally:
            job.resumed_at = time.monotonic()
        job.check_wanted()
