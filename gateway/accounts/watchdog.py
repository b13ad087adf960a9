"""Time limits for PostgreSQL, which work in threads as well as in greenlets."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.concurrency import in_background

_TICK = 0.25  # seconds


@dataclass(eq=False, slots=True)
class TimeLimit:
    seconds: float
    connection: Any = None
    elapsed: float = 0

    @property
    def expired(self) -> bool:
        return self.elapsed >= self.seconds


class Watchdog:
    """Shuts down the socket of a connection that takes too long, so that the call which waits on it fails.

    It counts its own ticks instead of reading the clock. Ticks come late when the worker is busy, so a busy
    worker is not mistaken for a slow database.
    """

    def __init__(self) -> None:
        self._limits: set[TimeLimit] = set()
        self._lock = threading.Lock()
        self._is_running = False

    @contextlib.contextmanager
    def limit(self, seconds: float, connection: Any = None) -> Iterator[TimeLimit]:
        limit = TimeLimit(seconds, connection)
        with self._lock:
            self._limits.add(limit)
            was_running, self._is_running = self._is_running, True
        try:
            if not was_running:
                in_background(self._run)
            yield limit
        finally:
            with self._lock:
                self._limits.remove(limit)

    def _run(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                if not self._limits:
                    self._is_running = False
                    return
                for limit in self._limits:
                    limit.elapsed += _TICK
                    if limit.expired and limit.connection is not None:
                        _shut_down(limit.connection)


def _shut_down(connection: Any) -> None:
    with (
        contextlib.suppress(OSError, connection.OperationalError),  # it is closed already
        socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
    ):
        duplicate.shutdown(socket.SHUT_RDWR)
