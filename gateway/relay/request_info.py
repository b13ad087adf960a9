"""What is known about an HTTP request before its body is read."""

import socket
import time

from msgspec import Struct

from gateway.accounts import clock


class RequestInfo(Struct, frozen=True):
    id: str  # the generation id
    started_at: int
    began: float  # on the monotonic clock
    path: str
    client: socket.socket | None
    session: str | None  # the client's own name for its conversation
    user: str | None  # the end user, if a header or the host app names one

    @classmethod
    def now(
        cls,
        path: str,
        client: socket.socket | None = None,
        session: str | None = None,
        user: str | None = None,
    ) -> "RequestInfo":
        started_at = clock.now()
        return cls(
            clock.new_generation_id(started_at), started_at, time.monotonic(), path, client, session, user
        )

    def ms_until(self, moment: float | None = None) -> int:
        return round(((moment or time.monotonic()) - self.began) * 1000)
