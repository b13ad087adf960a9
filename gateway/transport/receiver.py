"""Reads a response beside the request, which takes whatever has arrived and so never blocks on it."""

from collections.abc import Callable
from typing import Any

from gateway.concurrency import new_event
from gateway.transport.call import Call

_MOST_BYTES = 64 * 1024  # that wait to be taken; a slow client then slows the back end down


class Receiver:
    def __init__(self, call: Call, payload: bytes, wake: Callable[[], None]) -> None:
        self._call, self._payload, self._wake = call, payload, wake
        self._arrived = bytearray()
        self._room: Any = None  # an event, while `run` waits for the bytes to be taken
        self._is_closed = False

    def run(self) -> None:
        """Sends the request and reads the body to its end. It blocks, so it runs on its own greenlet."""
        try:
            self._call.send(self._payload)
        finally:
            self._payload = b""
        arrived = self._arrived
        for piece in self._call.pieces():
            arrived += piece
            if not len(piece) < len(arrived) < _MOST_BYTES:  # the first that waits, or one too many
                self._wake()
                if len(arrived) >= _MOST_BYTES:
                    self._room = new_event()
                    if arrived and not self._is_closed:
                        self._room.wait()
                if self._is_closed:
                    return

    def take(self) -> bytes:
        taken = bytes(self._arrived)
        del self._arrived[: len(taken)]  # another thread may have added more
        if self._room:
            self._room.set()
        return taken

    @property
    def has_data(self) -> bool:
        return bool(self._arrived)

    def close(self) -> None:
        self._is_closed, self._payload = True, b""
        self._call.hang_up()
        self.take()
