"""Reads a response beside the request, which takes whatever has arrived and so never blocks on it."""

from collections import deque
from collections.abc import Callable
from typing import Any

from gateway.concurrency import new_event
from gateway.transport.call import Call

_MOST_BYTES = 64 * 1024  # that wait to be taken; a slow client then slows the back end down
_MOST_PIECES = 1024


class Receiver:
    def __init__(self, call: Call, payload: bytes, wake: Callable[[], None]) -> None:
        self._call, self._payload, self._wake = call, payload, wake
        self._pieces: deque[bytes] = deque()
        self._room: Any = None  # an event, while `run` waits for the pieces to be taken
        self._is_closed = False

    def run(self) -> None:
        """Sends the request and reads the body to its end. It blocks, so it runs on its own greenlet."""
        try:
            self._call.send(self._payload)
        finally:
            self._payload = b""
        pieces, size = self._pieces, 0
        for piece in self._call.pieces():
            pieces.append(piece)
            if (count := len(pieces)) <= 1:
                size = 0
                self._wake()
            size += len(piece)
            if size > _MOST_BYTES or count > _MOST_PIECES:
                self._room = new_event()
                if pieces and not self._is_closed:
                    self._wake()
                    self._room.wait()
            if self._is_closed:
                return

    def take(self) -> bytes:
        pieces, taken = self._pieces, []
        while pieces:
            taken.append(pieces.popleft())
        if self._room:
            self._room.set()
        return b"".join(taken)

    @property
    def has_data(self) -> bool:
        return bool(self._pieces)

    def close(self) -> None:
        self._is_closed, self._payload = True, b""
        self._call.hang_up()
        self.take()
