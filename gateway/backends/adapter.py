"""The `requests` adapter of one back end.

It is used without a Session, which would replay cookies across tenants, follow redirects with our key
and read the environment at every request.
"""

import contextvars
import os
import socket
import time
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from gateway.concurrency import is_readable, time_limit

_KEPT_CONNECTIONS = 1024
_ONE_WRITE = 65_536  # bytes
_LONGEST_IDLE = 50  # seconds; load balancers drop idle connections, some without a word


class SocketUser(Protocol):
    needs_new_connection: bool

    def uses(self, sock: socket.socket, *, reused: bool) -> None: ...

    def read_head(self) -> int:
        """Wait for the response's head, and give its status."""


# Hanging up needs the socket before the response arrives, and requests has no way to hand it over.
socket_user: contextvars.ContextVar[SocketUser] = contextvars.ContextVar("socket_user")


class _Connection(urllib3.connection.HTTPConnection):
    idle_since: float | None = None

    @property
    def is_connected(self) -> bool:
        if self.sock is None or self.idle_since is None or socket_user.get().needs_new_connection:
            return False
        return time.monotonic() - self.idle_since < _LONGEST_IDLE and not is_readable(self.sock.fileno())

    def connect(self) -> None:
        # The socket's own time-out leaves out the DNS look-up. Twice it allows for a second address.
        with time_limit(2 * float(self.timeout)):  # type: ignore[arg-type]
            super().connect()

    def close(self) -> None:
        self.idle_since = None
        super().close()

    def request(self, method: str, url: str, body: Any = None, headers: Any = None, **_: Any) -> None:
        """Headers come from checked settings alone, so they need no checking for each request."""
        if self.sock is None:
            self.connect()
        self.sock.settimeout(None)  # the connect time-out would also apply to sending a large body
        socket_user.get().uses(self.sock, reused=self.idle_since is not None)
        fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head, body = f"{method} {url} HTTP/1.1\r\n{fields}\r\n".encode(), body or b""
        for part in (head + body,) if len(body) < _ONE_WRITE else (head, body):
            self.sock.sendall(part)

    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        self.sock.settimeout(self.timeout)
        return urllib3.HTTPResponse(status=socket_user.get().read_head(), preload_content=False)


class _TlsConnection(_Connection, urllib3.connection.HTTPSConnection):
    pass


class Adapter(HTTPAdapter):
    """Works out once what HTTPAdapter works out for each request, through its documented hooks."""

    def __init__(self, url: str) -> None:
        super().__init__(pool_connections=1, pool_maxsize=_KEPT_CONNECTIONS)
        self._url, self._is_tls = url, url.startswith("https:")
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        self.proxies = {} if is_local else requests.utils.get_environ_proxies(url)
        self._targets: dict[str | None, str] = {}

    @cached_property
    def _pool(self) -> Any:
        request = requests.Request("GET", self._url).prepare()
        pool: Any = super().get_connection_with_tls_context(request, True, self.proxies)
        pool.ConnectionCls = _TlsConnection if pool.scheme == "https" else _Connection
        return pool

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        if self._is_tls:  # shared: loading the authorities would hold the loop at every new connection
            trusted = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
            context = options["ssl_context"] = urllib3.util.create_urllib3_context()
            context.load_verify_locations(trusted or requests.utils.DEFAULT_CA_BUNDLE_PATH)
        return host, options

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        return self._pool

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The pool's own context verifies every certificate."""

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        if request.url not in self._targets:
            self._targets[request.url] = super().request_url(request, proxies)
        return self._targets[request.url]

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> requests.Response:
        response = requests.Response()
        response.status_code, response.raw = resp.status, resp
        return response
