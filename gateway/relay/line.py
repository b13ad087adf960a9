"""The line to one client: while the relay waits for anything, it is kept alive and watched."""

import math
import socket
import time
from collections.abc import Callable, Generator
from typing import TypeVar

from gateway.concurrency import Outcome
from gateway.concurrency.watch import new_watch
from gateway.errors import ClientLeft, Unavailable

T = TypeVar("T")

# A step that may send to the client before it has its result.
Step = Generator[bytes, None, T]


class Line:
    def __init__(
        self,
        client: socket.socket | None,
        opening: bytes,
        ping: bytes,
        first_ping: float | None,
        interval: float,
    ) -> None:
        self.started = False  # once anything is sent, the status can no longer change
        self.ping_due = math.inf if first_ping is None else time.monotonic() + first_ping
        self._opening, self._ping, self._interval = opening, ping, interval
        self._watch = new_watch(client)
        self._is_cut_off = False

    def outgoing(self, data: bytes) -> bytes:
        self.ping_due = time.monotonic() + self._interval
        if self.started:
            return data
        self.started = True
        return self._opening + data

    def ping(self) -> bytes:
        return self.outgoing(self._ping)

    def wait(self, deadline: float, fileno: int | None = None) -> None:
        """Returns when the socket is readable, a ping is due or the deadline has come, or sooner."""
        watch = self._watch
        if not (watch.client_left or self._is_cut_off):
            watch.wait(min(deadline, self.ping_due), fileno)
        if watch.client_left:
            raise ClientLeft
        if self._is_cut_off:
            raise Unavailable("The gateway is shutting down. Send the request again.")

    def beside(self, work: Callable[[], T], deadline: float = math.inf) -> Step[T]:
        """Make a blocking call, pinging meanwhile. Raises TimeoutError at the deadline."""
        self._watch.start(outcome := Outcome(work))
        while not outcome.done:
            if (now := time.monotonic()) >= deadline:
                raise TimeoutError
            if now >= self.ping_due:
                yield self.ping()
            else:
                self.wait(deadline)
        return outcome.result()

    def let_go(self) -> None:
        """Before the back end's socket is closed, stop watching it."""
        self._watch.abandon()

    def cut_off(self) -> None:
        self._is_cut_off = True
        self._watch.wake()

    def close(self) -> None:
        self._watch.close()
