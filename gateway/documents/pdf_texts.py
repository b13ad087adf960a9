"""Read each PDF once: a conversation sends its whole history again on every turn."""

import hashlib
import threading
import time
from collections import OrderedDict
from weakref import WeakValueDictionary

from gateway.documents.reader import PdfLimits, Reading, UnreadablePdf, read_in_child

HASHED_AT_ONCE = 2**20
CACHE_ENTRY_BYTES = 300  # the key and the bookkeeping, so that short entries fill the cache too


class PdfTexts:
    """Turns PDFs into text. Safe to share between threads, or between greenlets once gevent has patched."""

    def __init__(self, limits: PdfLimits | None = None) -> None:
        self._limits = limits or PdfLimits()
        self._children = threading.BoundedSemaphore(self._limits.children)
        self._cache = _Cache(self._limits.cache_bytes)
        self._file_locks: WeakValueDictionary[bytes, threading.Lock] = WeakValueDictionary()
        self._file_locks_guard = threading.Lock()

    def read(self, data: str, organisation: str) -> str:
        """The text of a base64 PDF, with notes on whatever was left out. Raises UnreadablePdf."""
        key = _fingerprint(data) + organisation.encode(errors="surrogatepass")
        with self._lock_for(key):  # whoever comes second waits, then finds the answer in the cache
            reading = self._cache.get(key)
            if reading is None:
                reading = self._read_in_turn(data)
                self._cache.add(key, reading)
        if reading.failure:
            raise UnreadablePdf(reading.failure)
        return reading.text

    def _lock_for(self, key: bytes) -> "threading.Lock":
        with self._file_locks_guard:
            return self._file_locks.setdefault(key, threading.Lock())

    def _read_in_turn(self, data: str) -> Reading:
        if not self._children.acquire(timeout=self._limits.queue_seconds):
            raise UnreadablePdf("the PDF reader is too busy")
        try:
            return read_in_child(data, self._limits)
        finally:
            self._children.release()


class _Cache:
    """Readings up to a total size; the least recently used goes first."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._readings: OrderedDict[bytes, Reading] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: bytes) -> Reading | None:
        with self._lock:
            if key in self._readings:
                self._readings.move_to_end(key)
            return self._readings.get(key)

    def add(self, key: bytes, reading: Reading) -> None:
        with self._lock:
            self._readings[key] = reading
            self._room -= _size(reading)
            while self._room < 0:
                _, oldest = self._readings.popitem(last=False)
                self._room += _size(oldest)


def _size(reading: Reading) -> int:
    # Measured on a length, because a string's own size changes once something has encoded it.
    return CACHE_ENTRY_BYTES + len(reading.text) * (1 if reading.text.isascii() else 4)


def _fingerprint(data: str) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, len(data), HASHED_AT_ONCE):
        digest.update(data[start : start + HASHED_AT_ONCE].encode("ascii", "replace"))
        time.sleep(0.0001)  # lets other greenlets run; with 0, gevent need not look at its sockets
    return digest.digest()
