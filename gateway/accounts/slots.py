"""The in-process semaphore of each organisation."""

import threading
from collections import Counter

from gateway.accounts.quota import TooManyInFlight


class Slots:
    """Refuses at once, and without the database, what this worker alone knows to be too much.

    Unlike threading.Semaphore, its size is given at each use, since operators change limits while it is held.
    """

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    def acquire(self, organisation: str, limit: int) -> None:
        with self._lock:
            if self._taken[organisation] >= limit:
                raise TooManyInFlight(limit)
            self._taken[organisation] += 1

    def release(self, organisation: str) -> None:
        with self._lock:
            self._taken[organisation] -= 1
