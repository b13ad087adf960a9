"""Shares a worker's CPU between organisations.

Slow work runs inside `Share.working` and calls `checkpoint` as it goes. An organisation computes for
one time slice, however many requests it has, and then everything else gets a turn.
"""

import contextlib
import contextvars
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache

from gateway.concurrency import new_event, quick_lock

_TIME_SLICE = 0.005  # seconds
_YIELD = 0.0005  # with a sleep of 0, gevent would not poll its sockets
_MOST_ORGANISATIONS = 10_000


class Share:
    """What one organisation has used of its time slice, and its jobs that wait for the next one."""

    def __init__(self) -> None:
        self.used = self.paused_at = 0.0
        self._waiting: deque[Any] = deque()
        self._lock = quick_lock()

    def working(self, check_wanted: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """`check_wanted` raises once nobody waits for the result."""
        return _Job(self, check_wanted)

    def use_since(self, moment: float) -> None:
        self.paused_at = time.monotonic()
        self.used += self.paused_at - moment

    def wait_for_slice(self) -> None:
        with self._lock:
            self._waiting.append(turn := new_event())
            self._waiting[0].set()
        try:
            turn.wait()
            if self.used > _TIME_SLICE:  # else the job ahead has left some of the new slice
                time.sleep(_YIELD)
                self.used = 0.0
        finally:
            with self._lock:
                self._waiting.remove(turn)
                if self._waiting:
                    self._waiting[0].set()


class _Job:
    __slots__ = ("_token", "check_wanted", "ends_at", "resumed_at", "share")

    def __init__(self, share: Share, check_wanted: Callable[[], object]) -> None:
        self.share, self.check_wanted = share, check_wanted

    def __enter__(self) -> None:
        share, now = self.share, time.monotonic()
        if now - share.paused_at > _TIME_SLICE:  # the others have had their turn
            share.used = 0.0
        self.resumed_at, self.ends_at = now, now + _TIME_SLICE - share.used
        if now > self.ends_at:
            self.pause()
        self._token = _current_job.set(self)

    def __exit__(self, *_: object) -> None:
        self.share.use_since(self.resumed_at)
        _current_job.reset(self._token)

    def pause(self) -> None:
        self.share.use_since(self.resumed_at)
        try:
            self.share.wait_for_slice()
        finally:
            self.resumed_at = time.monotonic()
            self.ends_at = self.resumed_at + _TIME_SLICE - self.share.used
        self.check_wanted()


_current_job: contextvars.ContextVar[_Job | None] = contextvars.ContextVar("job", default=None)


class FairScheduler:
    def __init__(self) -> None:
        self._shares: LRUCache[str, Share] = LRUCache(_MOST_ORGANISATIONS)
        self._lock = quick_lock()

    def share_of(self, organisation: str) -> Share:
        with self._lock:
            try:
                return self._shares[organisation]
            except KeyError:
                return self._shares.setdefault(organisation, Share())


def checkpoint() -> None:
    """Let others run if the time slice is over. Call it every few milliseconds in a long loop."""
    if (job := _current_job.get()) and time.monotonic() > job.ends_at:
        job.pause()
