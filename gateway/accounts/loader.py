"""Turns any number of simultaneous look-ups into one query at a time."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from cachetools import TTLCache

from gateway.accounts.database import DatabaseUnavailable
from gateway.concurrency import in_background, new_event, quick_lock

V = TypeVar("V")

_LARGEST_BATCH = 500
_MOST_CACHED = 10_000

log = logging.getLogger("gateway")


class _Lookup(Generic[V]):
    def __init__(self) -> None:
        self.done = new_event()
        self.value: V | None = None
        self.error: str | None = None


class BatchLoader(Generic[V]):
    """Caches what `read` finds, for `seconds`. Misses are not cached, so they cannot push out the rest.

    A query looks up hundreds of names faster than a worker can receive them, so a flood of unknown names
    delays a good one by a query or two, and need not be refused.
    """

    def __init__(self, read: Callable[[Sequence[str]], Mapping[str, V]], seconds: float) -> None:
        self._read = read
        self._cache: TTLCache[str, V] = TTLCache(_MOST_CACHED, seconds)
        self._pending: dict[str, _Lookup[V]] = {}
        self._lock = quick_lock()

    def get(self, name: str) -> V | None:
        with self._lock:
            try:
                return self._cache[name]
            except KeyError:
                was_idle = not self._pending
                lookup = self._pending.get(name) or self._pending.setdefault(name, _Lookup())
        if was_idle:
            in_background(self._run)
        lookup.done.wait()  # every query has a time limit
        if lookup.error is not None:
            raise DatabaseUnavailable(lookup.error)
        return lookup.value

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()

    def _run(self) -> None:
        while self._load_batch():
            pass

    def _load_batch(self) -> bool:
        """Returns whether more look-ups wait."""
        with self._lock:
            names = list(itertools.islice(self._pending, _LARGEST_BATCH))
        found: Mapping[str, V] = {}
        error = None
        try:
            found = self._read(names)
        except DatabaseUnavailable as failure:
            error = failure.reason
        except Exception as failure:
            log.exception("A look-up in the database failed")
            error = str(failure)
        with self._lock:
            self._cache.update(found)
            for name in names if error is None else list(self._pending):
                lookup = self._pending.pop(name)
                lookup.value, lookup.error = found.get(name), error
                lookup.done.set()
            return bool(self._pending)
