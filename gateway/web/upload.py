"""Reads a request's body, within its limits of size and time."""

import contextlib
import functools
import io
import socket
from collections.abc import Callable, Mapping
from typing import cast

from flask import Request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge

from gateway.concurrency import time_limit
from gateway.concurrency.fairness import checkpoint
from gateway.errors import InvalidRequest, TooLarge
from gateway.jsontext import LARGEST_BODY

_PIECE = 512 * 1024
_SLOWEST_UPLOAD = 64 * 1024  # bytes a second, on average; memory is held for a body while it arrives


class FlaskUpload:
    def __init__(self, request: Request, client_timeout: float) -> None:
        self._request, self._timeout = request, client_timeout
        self.headers = cast("Mapping[str, str]", request.headers)

    def read(self, make_room: Callable[[int], None]) -> bytes:
        request = self._request
        if request.environ.get("HTTP_CONTENT_ENCODING", "identity").lower() != "identity":
            raise InvalidRequest("Send the body uncompressed: Content-Encoding is not supported.")
        length = request.content_length
        _check_size(length or 0)
        if length is None or request.max_content_length:  # otherwise Flask needs no limit, and reads faster
            request.max_content_length = LARGEST_BODY + 1  # for this request alone
        make_room(length or _PIECE)
        try:
            with Patience(request.environ.get("gunicorn.socket"), self._timeout):
                if length is not None and length <= _PIECE:
                    return request.get_data(cache=False)
                with time_limit(self._timeout + (length or LARGEST_BODY) / _SLOWEST_UPLOAD):
                    # If the stream is empty, the host app has read it, and Flask has the body.
                    return self._in_pieces(length, make_room) or request.get_data(cache=False)
        except (ClientDisconnected, OSError):
            raise InvalidRequest("The body did not arrive whole, or not in time.") from None
        except RequestEntityTooLarge:
            raise _too_large() from None

    def _in_pieces(self, length: int | None, make_room: Callable[[int], None]) -> bytes:
        body = io.BytesIO()  # joining a list would take twice the memory, and the allocator would keep it
        for piece in iter(functools.partial(self._request.stream.read, _PIECE), b""):
            _check_size(size := body.tell() + len(piece))
            make_room(length or size + _PIECE)
            checkpoint()
            body.write(piece)
        return body.getvalue()


class Patience(contextlib.AbstractContextManager["Patience"]):
    """From now until it is exited, a client that stops sending or reading for so long is dropped."""

    def __init__(self, client: socket.socket | None, seconds: float) -> None:
        self._client = client
        if client:
            self._before = client.gettimeout()
            client.settimeout(seconds)

    def __exit__(self, *_: object) -> None:
        if self._client and self._client.fileno() >= 0:
            self._client.settimeout(self._before)


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise _too_large()


def _too_large() -> TooLarge:
    return TooLarge(f"The body is larger than {LARGEST_BODY // 2**20} MiB.")
