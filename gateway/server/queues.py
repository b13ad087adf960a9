"""Keeps a crowd of connections from taking all of the event loop's time, or all of the memory."""

import time
from collections import deque
from collections.abc import Callable

import gevent
from gevent.event import Event

_POLL = 1e-6  # with a sleep of 0, gevent would not poll its sockets


class ConnectionQueue:
    """The connections that are at one stage, such as sending a request's head.

    However many they are, they get about `time_slice` seconds of each pass of the event loop, in order of
    arrival. At most `capacity` may wait for their clients; one more drops the one that has waited longest.
    """

    def __init__(self, capacity: int, time_slice: float) -> None:
        self._capacity, self._time_slice = capacity, time_slice
        self._members: dict[object, Callable[[], None]] = {}
        self._turns: deque[Event] = deque()
        self._slice_began: float | None = None

    def add(self, connection: object, drop: Callable[[], None]) -> None:
        self._members[connection] = drop
        if len(self._members) > self._capacity:
            self._members.pop(next(iter(self._members)))()

    def discard(self, connection: object) -> None:
        self._members.pop(connection, None)

    def take_turn(self) -> None:
        if not self._turns:
            if self._slice_began is None:
                self._slice_began = time.monotonic()
                gevent.get_hub().loop.run_callback(self._end_slice)
                return
            if time.monotonic() - self._slice_began < self._time_slice:
                return
            gevent.spawn(self._give_turns)
        self._turns.append(turn := Event())
        turn.wait()

    def _end_slice(self) -> None:
        self._slice_began = None

    def _give_turns(self) -> None:
        while self._turns:
            gevent.sleep(_POLL)
            end = time.monotonic() + self._time_slice
            while self._turns and time.monotonic() < end:
                # It stays queued while it runs, so that it cannot take a second turn ahead of the others.
                self._turns[0].set()
                gevent.sleep(0)
                self._turns.popleft()
