"""Checks the admin secret, and slows down whoever guesses at it."""

import hmac
import threading
from time import sleep

from cachetools import TTLCache
from flask import Request

from gateway.concurrency import cooperative
from gateway.errors import Unauthenticated
from gateway.web.views import bearer_token

_FREE_GUESSES = 10
_DELAY = 1.0  # seconds


class SecretCheck:
    """After ten wrong secrets, an address waits for every answer until it has made no mistake for a minute.

    The right secret waits too, or a guesser could tell by the silence and move on. It is never refused, since
    behind a proxy everyone has the same address.
    """

    def __init__(self, secret: str) -> None:
        self._secret = secret.strip().encode()
        self._failures: TTLCache[str | None, int] = TTLCache(10_000, ttl=60)
        self._lock = threading.Lock()
        # A threaded worker has few threads, and guessers must not get to hold them all.
        self._delayed = threading.Semaphore(10_000 if cooperative() else 1)

    def check(self, request: Request) -> None:
        is_right = hmac.compare_digest(
            bearer_token(request.environ).encode("latin-1", "replace"), self._secret
        )
        with self._lock:
            failures = self._failures.get(request.remote_addr, 0)
            if not is_right:
                self._failures[request.remote_addr] = failures + 1
        if failures >= _FREE_GUESSES and self._delayed.acquire(blocking=False):
            try:
                sleep(_DELAY)
            finally:
                self._delayed.release()
        if not is_right:
            raise Unauthenticated(
                "Send the admin secret as Authorization: Bearer. An API key does not work here.",
                headers={"WWW-Authenticate": "Bearer"},
            )
