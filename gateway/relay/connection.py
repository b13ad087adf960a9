"""A client's connection. Every wait goes through it, so that it ends when the client leaves."""

import math
import socket
import time
from collections.abc import Callable
from typing import TypeVar

from gateway.concurrency import Task
from gateway.concurrency.watch import new_watch
from gateway.errors import BackendSilent, ClientLeft, Unavailable

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25  # seconds between tries


class ClientConnection:
    def __init__(self, client: socket.socket | None, deadline: float = math.inf) -> None:
        self._deadline = deadline  # for one who will not wait as long as the back end may take
        self.is_cut_off = False
        self.watch = new_watch(client)
        self.wake = self.watch.wake

    def start(self, work: Callable[[], T]) -> Task[T]:
        """Make a blocking call beside the request. A wait ends when it does."""
        self.watch.start(task := Task(work))
        return task

    def cancel(self) -> None:
        """Interrupt the call that was started last."""
        self.watch.cancel()

    def wait(self, until: float) -> None:
        """It may return early. Raises if the client has left or the gateway is shutting down."""
        if not (self.watch.client_left or self.is_cut_off):
            self.watch.wait(min(until, self._deadline))
        if self.watch.client_left or self.is_cut_off:
            self.check()
        if until > self._deadline and time.monotonic() >= self._deadline:
            raise BackendSilent("The back end did not answer in time.")

    def wait_regardless(self, until: float) -> None:
        """For what must be finished even without the client."""
        self.watch.wait(until)

    def back_off(self, tries: int, until: float) -> bool:
        """Pause before another try, for longer each time. Returns whether there is time for one."""
        if (now := time.monotonic()) >= until:
            return False
        self.wait(min(now + min(_FIRST_PAUSE * (1 + tries) ** 2, _LONGEST_PAUSE), until))
        return True

    def check(self) -> None:
        if not self.watch.client_left:
            self.watch.look_at_client()
        if self.watch.client_left:
            raise ClientLeft
        if self.is_cut_off:
            raise Unavailable("The gateway is shutting down. Send the request again.")

    def cut_off(self) -> None:
        self.is_cut_off = True
        self.wake()

    def close(self) -> None:
        self.watch.close()
