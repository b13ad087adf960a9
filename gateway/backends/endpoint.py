"""A back end as this worker knows it: its connections, its health, and each of its keys."""

import hashlib
import threading
import time
from functools import cached_property
from urllib.parse import quote, urlsplit

import requests

from gateway.backends.adapter import Adapter
from gateway.config import Backend

_FIRST_REST, _LONGEST_REST = 2.0, 10.0  # seconds
_TROUBLE_LASTS = 10.0
_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "messages-gateway",
}


class Site:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.is_tls = backend.url.startswith("https:")
        self._url = urlsplit(str(requests.Request("GET", backend.url).prepare().url))  # in ASCII
        self.host = self._url.netloc
        self.endpoints = [Endpoint(self, key) for key in backend.keys or [""]]
        self.listing: dict[str, int | None] | None = None  # its models and their windows
        self.rests_until = self.heard_at = 0.0
        self._rest = 0.0
        self._state = "unknown"
        self.chat_url, self.models_url = self._under("/chat/completions"), self._under("/models")

    @cached_property
    def adapter(self) -> Adapter:
        return Adapter(self.backend.url)

    @property
    def state(self) -> str:
        """`up`, `failing`, `unreachable`, `disabled` or `unknown`."""
        return self._state if self.backend.enabled else "disabled"

    @property
    def secrets(self) -> list[str]:
        """What a client must never be shown."""
        backend, url = self.backend, self._url
        values = [value.removeprefix("Bearer ") for value in backend.headers.values()]
        values += [pair.partition("=")[2] for pair in url.query.split("&")]
        return [
            *backend.keys,
            *(value for value in values if len(value) >= 8),
            url.netloc,
            url.hostname or "",
        ]

    def url_from_root(self, path: str) -> str:
        """For what servers keep beside /v1, such as /tokenize."""
        return self._url._replace(path=self._url.path.rstrip("/").removesuffix("/v1") + quote(path)).geturl()

    def answered(self, *, well: bool = True) -> None:
        self.rests_until = self._rest = 0.0
        self._state = "up" if well else "failing"

    def unreachable(self, since: float, *, rest: bool = True) -> None:
        if self.heard_at > since:  # it is answering others: a full accept queue must not shut everyone out
            return
        self._state, now = "unreachable", time.monotonic()
        if rest and now >= self.rests_until:  # calls that fail together count once
            self._rest = min(self._rest * 2 or _FIRST_REST, _LONGEST_REST)
            self.rests_until = now + self._rest

    def _under(self, path: str) -> str:
        return self._url._replace(path=self._url.path.rstrip("/") + path).geturl()


class Endpoint:
    """A back end with one of its keys: the unit that load is spread over."""

    def __init__(self, site: Site, key: str) -> None:
        backend = site.backend
        self.site = site
        self.identity = hashlib.sha256(f"{backend.name} {key}".encode()).digest()
        self.in_flight = 0
        self._failures, self._failed_at = 0, 0.0
        self._lock = threading.Lock()
        headers = _HEADERS | {"host": site.host}
        if key:
            name = backend.profile.key_header.lower()
            headers[name] = f"Bearer {key.removeprefix('Bearer ')}" if name == "authorization" else key
        self.headers = headers | {name.lower(): value for name, value in backend.headers.items()}

    def __enter__(self) -> None:
        with self._lock:
            self.in_flight += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.in_flight -= 1

    def recent_failures(self, now: float) -> int:
        """How many requests in a row have just failed here."""
        return self._failures if now - self._failed_at < _TROUBLE_LASTS else 0

    def succeeded(self) -> None:
        self._failures = 0
        self.site.answered()

    def failed(self) -> None:
        self._failures, self._failed_at = self._failures + 1, time.monotonic()
        self.site.answered(well=False)
