"""What earlier requests showed, so that the history that an agent sends on each turn is not read again."""

from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

from gateway.concurrency import quick_lock

_ROOM = 40_000  # elements, of about 150 bytes each
_LONGEST = 1000


class Memo:
    """Positions and kinds, filed under keyed digests. It never holds a value or any other text."""

    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, ...]] = LRUCache(_ROOM, lambda entry: 2 + len(entry))
        self._lock = quick_lock()

    def get(self, digest: Hashable) -> tuple[Any, ...] | None:
        with self._lock:
            return self._entries.get(digest)

    def put(self, digest: Hashable, entry: tuple[Any, ...]) -> None:
        if len(entry) <= _LONGEST:
            with self._lock:
                self._entries[digest] = entry
