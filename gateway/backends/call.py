"""One HTTP call to a back end, whose body is read without waiting, and which can be hung up on."""

import contextlib
import socket
import ssl
import time
from typing import Any

import httptools
import requests

from gateway.backends.adapter import socket_user
from gateway.backends.endpoint import Endpoint
from gateway.errors import BackendComplaint, BackendFailed, BackendSilent

_READ_SIZE = 65_536
_TLS_RECORDS_AT_ONCE = 64
_LARGEST_COMPLAINT = 256 * 1024
_COMPLAINT_TIMEOUT = 5


class Unreachable(BackendFailed):
    def __init__(self, cause: str) -> None:
        super().__init__("The back end is unreachable.")
        self.cause = cause  # for the operator only


class _Body:
    """Takes the HTTP framing off a body. urllib3 would hand over one chunk at a time, and block."""

    def __init__(self, head: Any) -> None:
        self.complete = not head.chunked and head.length == 0
        self.ends_with_connection = not head.chunked and head.length is None
        self._parts: list[bytes] = []
        self.on_body = self._parts.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        if head.chunked:
            framing = b"transfer-encoding: chunked"
        else:
            framing = b"connection: close" if head.length is None else b"content-length: %d" % head.length
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % framing)

    def on_message_complete(self) -> None:
        self.complete = True

    def feed(self, data: bytes) -> bytes:
        assert self._parser
        self._parser.feed_data(data)
        content = b"".join(self._parts)
        self._parts.clear()
        return content

    def close(self) -> None:
        self._parser = None  # it refers back to us


class Call:
    def __init__(self, endpoint: Endpoint, url: str) -> None:
        self.reached = False  # whether the request may have arrived
        self.ended = self.cut = False
        self.fileno = -1
        self.needs_new_connection = False
        self._endpoint, self._url = endpoint, url
        self._sock: Any = None
        self._raw: Any = None
        self._body: _Body | None = None
        self._reused = self._closed = False
        self._early = b""

    def uses(self, sock: socket.socket, *, reused: bool) -> None:
        self._sock, self._reused = sock, reused
        if self._closed:
            raise ConnectionAbortedError
        self.reached = True

    def send(self, payload: bytes | None, timeout: float | None = None) -> None:
        """Blocks until the head of a good answer has come."""
        response = self._response(payload, timeout)
        raw: Any = response.raw
        self._body = _Body(raw._fp)
        self._sock.settimeout(0)
        with contextlib.suppress(OSError):  # what http.client read along with the head
            self._early = raw._fp.fp.read1(_READ_SIZE)
        self.fileno, self._raw = self._sock.fileno(), raw
        if self._closed:
            self.close()
        elif response.status_code != 200:
            said = self.read_all(_LARGEST_COMPLAINT, _COMPLAINT_TIMEOUT)
            raise BackendComplaint(said, response.status_code, raw.headers.get("retry-after"))

    def read(self) -> bytes:
        """All of the body that has arrived, which may be nothing."""
        assert self._body
        content = b""
        try:
            if self._early:
                early, self._early = self._early, b""
                content = self._body.feed(early)
            # A TLS socket gives one record at a time.
            for _ in range(_TLS_RECORDS_AT_ONCE if self._endpoint.site.is_tls else 1):
                if self._body.complete:
                    break
                if not (data := self._sock.recv(_READ_SIZE)):
                    self.ended, self.cut = True, not self._body.ends_with_connection
                    return content
                content += self._body.feed(data)
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.ended = self.cut = True
            return content
        self.ended = self._body.complete
        return content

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
        raw, self._raw = self._raw, None
        if raw is None:
            if self._sock and not self._body:  # wakes a thread that waits for the head
                with contextlib.suppress(OSError):
                    self._sock.shutdown(socket.SHUT_RDWR)
            return
        assert self._body
        if not self.ended:
            self.read()  # the end of the body often follows [DONE] by a moment
        if self._body.complete and not self.cut:
            raw._fp.close()
            raw.connection.idle_since = None if raw.connection.is_closed else time.monotonic()
        else:
            raw.close()
        raw.release_conn()
        self._body.close()

    def _response(self, payload: bytes | None, timeout: float | None) -> requests.Response:
        site = self._endpoint.site
        request = requests.PreparedRequest()
        request.method, request.url, request.body = "GET" if payload is None else "POST", self._url, payload
        request.headers = self._endpoint.headers | {"Content-Length": str(len(payload or b""))}  # type: ignore[assignment]
        token = socket_user.set(self)
        try:
            timeouts: Any = site.backend.timeouts.connect, timeout
            return site.adapter.send(request, stream=True, timeout=timeouts, proxies=site.adapter.proxies)
        except requests.ReadTimeout:
            if self._sock:
                raise BackendSilent("The back end did not answer in time.") from None
            raise Unreachable("no TLS handshake in time") from None
        except OSError as error:  # as all of requests' errors are
            if not self._sock:
                raise Unreachable(_root_cause(error)) from None
            if not self._reused or self._closed:
                raise BackendFailed("The back end closed the connection without an answer.") from None
        finally:
            socket_user.reset(token)
        # The back end had closed a kept connection just as we took it.
        self._sock, self.reached, self.needs_new_connection = None, False, True
        return self._response(payload, timeout)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__


def fetch(endpoint: Endpoint, url: str, payload: bytes | None, timeout: float) -> bytes:
    """A whole answer that should be quick, such as a list of models or a token count."""
    with contextlib.closing(Call(endpoint, url)) as call:
        call.send(payload, timeout)
        return call.read_all(32 * 2**20, timeout)
