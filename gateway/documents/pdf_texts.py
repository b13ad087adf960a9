"""Read each PDF once: a conversation sends its whole history again on every turn."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Iterator

from cachetools import LRUCache

from gateway.documents.reader import PdfLimits, Reading, UnreadablePdf, pieces, read_in_child

CACHE_ENTRY_BYTES = 300  # the key and the bookkeeping, so that short entries fill the cache too


class PdfTexts:
    """Turns PDFs into text. Safe to share between threads, or between greenlets once gevent has patched."""

    def __init__(self, limits: PdfLimits | None = None) -> None:
        self._limits = limits or PdfLimits()
        self._queue = _ReaderQueue(self._limits.children, self._limits.queue_seconds)
        self._cache: LRUCache[tuple[str, bytes], Reading] = LRUCache(self._limits.cache_bytes, _size)
        self._cache_lock = threading.Lock()

    def read(self, data: str, organisation: str) -> str:
        """The text of a base64 PDF, with notes on whatever was left out. Raises UnreadablePdf."""
        key = organisation, _fingerprint(data)  # a quick answer must not reveal that another has the file
        if not (reading := self._cached(key)):
            with self._queue.turn(organisation):
                reading = self._cached(key) or read_in_child(data, self._limits)
                with self._cache_lock, contextlib.suppress(ValueError):  # larger than the whole cache
                    self._cache[key] = reading
        if reading.failure:
            raise UnreadablePdf(reading.failure)
        return reading.text

    def _cached(self, key: tuple[str, bytes]) -> Reading | None:
        with self._cache_lock:
            return self._cache.get(key)


class _ReaderQueue:
    """An organisation has one child at a time, and goes to the back of the queue after each file."""

    def __init__(self, children: int, seconds: float) -> None:
        self._children, self._seconds = children, seconds
        self._files: dict[str, list[object]] = {}  # running or waiting; the organisations are in order
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def turn(self, organisation: str) -> Iterator[None]:
        file = object()

        def may_run() -> bool:
            return files[0] is file and list(self._files).index(organisation) < self._children

        with self._changed:
            (files := self._files.setdefault(organisation, [])).append(file)
        try:
            with self._changed:
                if not self._changed.wait_for(may_run, self._seconds):
                    raise UnreadablePdf("the PDF reader is too busy")
            yield
        finally:
            with self._changed:
                had_turn = may_run()
                files.remove(file)
                if had_turn or not files:
                    del self._files[organisation]
                if files:
                    self._files[organisation] = files
                self._changed.notify_all()


def _size(reading: Reading) -> int:
    return CACHE_ENTRY_BYTES + len(reading.text) * (1 if reading.text.isascii() else 4)


def _fingerprint(data: str) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces(data):
        digest.update(piece)
        time.sleep(0.0001)  # lets other greenlets run; with 0, gevent would not poll its sockets
    return digest.digest()
