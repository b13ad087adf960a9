"""One HTTP call to a back end, whose body is read without waiting, and which can be hung up on."""

import contextlib
import socket
import ssl
import time
from typing import Any

import requests

from gateway.backends.adapter import socket_user
from gateway.backends.endpoint import Endpoint
from gateway.backends.response import Response
from gateway.errors import BackendComplaint, BackendFailed, BackendSilent

_READ_SIZE = 65_536
_TLS_RECORDS_AT_ONCE = 64
_LARGEST_COMPLAINT = 256 * 1024
_COMPLAINT_TIMEOUT = 5


class Unreachable(BackendFailed):
    def __init__(self, cause: str, since: float) -> None:
        super().__init__("The back end is unreachable.")
        self.cause = cause  # for the operator only
        self.since = since


class Call:
    def __init__(self, endpoint: Endpoint, url: str) -> None:
        self.reached = False  # whether the request may have arrived
        self.ended = self.cut = False
        self.fileno = -1
        self.needs_new_connection = False
        self._endpoint, self._url = endpoint, url
        self._response = Response()
        self._sock: Any = None
        self._lease: Any = None  # urllib3's hold on the connection, once the head has come
        self._reused = self._sending = self._closed = False
        # A TLS socket gives one record at a time.
        self._reads_at_once = range(_TLS_RECORDS_AT_ONCE if endpoint.site.is_tls else 1)

    def uses(self, sock: socket.socket, *, reused: bool) -> None:
        self._sock, self._reused = sock, reused
        if self._closed:
            raise ConnectionAbortedError
        self.reached = True

    def read_head(self) -> int:
        while not self._response.status:
            if not (data := self._sock.recv(_READ_SIZE)):
                raise ConnectionResetError
            self._reused = False  # it is not stale, whatever comes next
            self._response.feed(data)
        return self._response.status

    def send(self, payload: bytes | None, timeout: float | None = None) -> None:
        """Blocks until the head of a good answer has come."""
        self._sending = True
        try:
            sent = self._request(payload, timeout)
            self._endpoint.site.heard_at = time.monotonic()
            self._sock.settimeout(0)
            self.fileno, self._lease = self._sock.fileno(), sent.raw
            if sent.status_code != 200:
                said = self.read_all(_LARGEST_COMPLAINT, _COMPLAINT_TIMEOUT)
                retry_after = self._response.headers.get(b"retry-after", b"").decode("latin-1")
                raise BackendComplaint(said, sent.status_code, retry_after)
        finally:
            self._sending = False
            if self._closed:
                self.close()

    def read(self) -> bytes:
        """All of the body that has arrived, which may be nothing."""
        response = self._response
        try:
            for _ in self._reads_at_once:
                if response.complete:
                    break
                if not (data := self._sock.recv(_READ_SIZE)):
                    self.ended, self.cut = True, not response.ends_with_connection
                    break
                response.feed(data)
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
        except OSError:
            self.ended = self.cut = True
        self.ended |= response.complete
        return response.take_body()

    def read_all(self, limit: int, timeout: float) -> bytes:
        """Blocks for a short body; gives what there is of a long or slow one."""
        content, deadline = bytearray(), time.monotonic() + timeout
        while not self.ended and len(content) < limit and (left := deadline - time.monotonic()) > 0:
            self._sock.settimeout(left)
            content += self.read()
        self._sock.settimeout(0)
        return bytes(content)

    def close(self) -> None:
        """Keep the connection if the body is all there; otherwise hang up."""
        self._closed = True
        if self._sending:  # on another thread or greenlet: wake it, and it does the rest
            if self._sock:
                with contextlib.suppress(OSError):
                    self._sock.shutdown(socket.SHUT_RDWR)
            return
        lease, self._lease = self._lease, None
        if lease is None:
            return
        if not self.ended:
            self.read()
        if self._response.complete and self._response.keeps_connection:
            lease.connection.idle_since = time.monotonic()
        else:
            lease.connection.close()
        lease.release_conn()
        self._response.close()

    def _request(self, payload: bytes | None, timeout: float | None) -> requests.Response:
        site = self._endpoint.site
        request = requests.PreparedRequest()
        request.method, request.url, request.body = "GET" if payload is None else "POST", self._url, payload
        request.headers = self._endpoint.headers | {"Content-Length": str(len(payload or b""))}  # type: ignore[assignment]
        token, began = socket_user.set(self), time.monotonic()
        try:
            timeouts: Any = site.backend.timeouts.connect, timeout
            return site.adapter.send(request, stream=True, timeout=timeouts, proxies=site.adapter.proxies)
        except requests.ReadTimeout:
            if self._sock:
                raise BackendSilent("The back end did not answer in time.") from None
            raise Unreachable("no connection in time", began) from None
        except OSError as error:  # as all of requests' errors are
            if not self._sock:
                raise Unreachable(_root_cause(error), began) from None
            if not self._reused or self._closed:
                raise BackendFailed("The back end closed the connection without an answer.") from None
        finally:
            socket_user.reset(token)
        # The back end had closed a kept connection just as we took it.
        self._sock, self.needs_new_connection = None, True
        return self._request(payload, timeout)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__


def fetch(endpoint: Endpoint, url: str, payload: bytes | None, timeout: float) -> bytes:
    """A whole answer that should be quick, such as a list of models or a token count."""
    with contextlib.closing(Call(endpoint, url)) as call:
        call.send(payload, timeout)
        return call.read_all(32 * 2**20, timeout)
