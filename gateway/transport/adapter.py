"""The `requests` adapter of one server.

It is used without a Session, which would replay cookies across tenants, follow redirects with our key
and read the environment at every request. All that we rely on beneath `HTTPAdapter.send` is in this file.
"""

import contextvars
import http.client
import io
import os
import socket
import time
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from gateway.concurrency import poll_now, time_limit

_KEPT_CONNECTIONS = 1024
_BUFFER = 64 * 1024  # above a TLS record, so that no decrypted bytes wait where a poll cannot see them
_LONGEST_IDLE = 50  # seconds; load balancers drop idle connections, some without closing them


class SocketUser(Protocol):
    needs_new_connection: bool

    def uses(self, sock: socket.socket, *, reused: bool) -> None: ...


# Hanging up needs the socket before the response arrives, and requests has no way to hand it over.
socket_user: contextvars.ContextVar[SocketUser] = contextvars.ContextVar("socket_user")


class _FinalResponse(http.client.HTTPResponse):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fp = io.BufferedReader(self.fp.detach(), _BUFFER)

    def begin(self) -> None:
        """http.client skips only `100 Continue`; proxies also send `103 Early Hints`."""
        super().begin()
        while self.status in (102, 103):
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Connection(urllib3.connection.HTTPConnection):
    response_class = _FinalResponse
    used_at: float | None = None
    _unsent: list[bytes] | None = None

    @property
    def is_connected(self) -> bool:
        if self.sock is None or self.used_at is None or socket_user.get().needs_new_connection:
            return False
        return time.monotonic() - self.used_at < _LONGEST_IDLE and not poll_now(self.sock.fileno())

    def connect(self) -> None:
        self.used_at = None
        # The socket's own time-out leaves out the DNS look-up. Twice it allows for a second address.
        with time_limit(2 * float(self.timeout)):  # type: ignore[arg-type]
            super().connect()

    def request(self, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        socket_user.get().uses(self.sock, reused=self.used_at is not None)
        self.used_at = time.monotonic()
        self.timeout = None  # the connect time-out would also apply to sending a large body
        # A short request leaves in one packet, and wakes the back end once.
        unsent: list[bytes] = []
        self._unsent = unsent if len(body or b"") < _BUFFER else None
        try:
            super().request(method, url, body, *args, **kwargs)
        finally:
            self._unsent = None
        if unsent:
            self.send(b"".join(unsent))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)


class _TlsConnection(_Connection, urllib3.connection.HTTPSConnection):
    pass


class Adapter(HTTPAdapter):
    """Works out once what HTTPAdapter works out for each request, through its documented hooks."""

    def __init__(self, url: str) -> None:
        super().__init__(pool_connections=1, pool_maxsize=_KEPT_CONNECTIONS)
        self.heard_at = 0.0  # when the server last began a response
        self._url = url
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        self.proxies = {} if is_local else requests.utils.get_environ_proxies(url)

    @cached_property
    def _pool(self) -> Any:
        request = requests.Request("GET", self._url).prepare()
        pool: Any = super().get_connection_with_tls_context(request, True, self.proxies)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _Connection
        return pool

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        if host["scheme"] == "https":  # shared: loading the authorities would hold the loop each time
            named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
            trusted = Path(named or requests.utils.DEFAULT_CA_BUNDLE_PATH)
            context = options["ssl_context"] = urllib3.util.create_urllib3_context()
            context.load_verify_locations(*((None, trusted) if trusted.is_dir() else (trusted,)))
        return host, options

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        return self._pool

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        return str(super().request_url(request, proxies)) if proxies else request.path_url

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The pool's own context verifies every certificate."""

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> requests.Response:
        """Only the urllib3 response is read, so cookies and the charset need not be worked out."""
        self.heard_at = time.monotonic()
        response = requests.Response()
        response.request, response.status_code, response.raw = req, resp.status, resp
        return response


def ascii_url(url: str) -> str:
    return str(requests.Request("GET", url).prepare().url)
