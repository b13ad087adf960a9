"""A back end that plays a script of raw writes and pauses, cheaply enough for thousands of streams."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, Self

from msgspec import json

HOST = "127.0.0.1"
PIECE = 2**18  # bytes copied at a time, so that a large body does not hold up the streams that are timed
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
END_OF_STREAM = b"0\r\n\r\n"

Step = bytes | float  # something to write, or seconds to wait
Script = Callable[[bytearray], Iterable[Step]]  # takes a request's body; ConnectionError makes it hang up

_SEARCH_RESULTS = {  # as SearXNG sends them
    "results": [
        {"url": f"https://example.org/{n}", "title": f"Page {n}", "content": "An excerpt of the page. " * 12}
        for n in range(10)
    ]
}
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


def response(status: int, body: Any) -> bytes:
    content = json.encode(body)
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
    return b"%bcontent-length: %d\r\n\r\n%b" % (head.encode(), len(content), content)


def event(data: bytes) -> bytes:
    """One server-sent event in an HTTP chunk of its own, as model servers send them."""
    text = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(text), text)


class Backend:
    def __init__(self, script: Script = lambda body: [response(503, {})]) -> None:
        self.script = script
        self.calls = 0
        self.answering = 0  # calls that are in progress

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, HOST, 0, limit=2**20, backlog=4096)
        self.port: int = self._server.sockets[0].getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError
        with contextlib.closing(writer), contextlib.suppress(*ends):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = _LENGTH.search(head)
                body = await _read_body(reader, int(length[1]) if length else 0)
                if head.startswith(b"POST /v1/chat/completions"):
                    await self._play(body, writer)
                elif b"/search?" in head:
                    writer.write(response(200, _SEARCH_RESULTS))
                else:
                    writer.write(response(200, {"object": "list", "data": [{"id": "bench"}]}))

    async def _play(self, body: bytearray, writer: asyncio.StreamWriter) -> None:
        self.calls += 1
        self.answering += 1
        try:
            for step in self.script(body):
                if isinstance(step, bytes):
                    writer.write(step)
                    await writer.drain()
                else:
                    await asyncio.sleep(step)
        finally:
            self.answering -= 1


async def _read_body(reader: asyncio.StreamReader, length: int) -> bytearray:
    body = bytearray()
    for start in range(0, length, PIECE):
        body += await reader.readexactly(min(PIECE, length - start))
    return body
