"""Sends requests and times their replies."""

import asyncio
import io
import itertools
import re
import socket
import time
from typing import Self
from urllib.parse import urlsplit

import aiohttp
import msgspec

from bench.answers import Answer
from bench.backend import PIECE
from bench.replies import Reply, read_chat, read_count, read_messages
from tests.support.server import KEY

MESSAGES, CHAT, COUNT = "/v1/messages", "/v1/chat/completions", "/v1/messages/count_tokens"
PATIENCE = 120  # seconds for one request

_READERS = {MESSAGES: read_messages, CHAT: read_chat, COUNT: read_count}
_TOKEN = re.compile(rb'content_block_delta|"content": ?"[^"]')


class WrongAnswer(Exception):
    """A figure is worth nothing unless the work was done."""


class Client:
    def __init__(self, url: str, key: str = KEY) -> None:
        self._url, self._key = url, key

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            self._url,
            connector=aiohttp.TCPConnector(limit=0),
            headers={"x-api-key": self._key, "content-type": "application/json"},
            timeout=aiohttp.ClientTimeout(PATIENCE),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def ask(self, path: str, body: bytes) -> Reply:
        """Whatever goes wrong is in the reply."""
        reply, parts, arrivals, streamed = Reply(), [], [], False
        start = time.monotonic()
        try:
            async with self._session.post(
                path, data=io.BytesIO(body) if len(body) > PIECE else body
            ) as response:
                reply.status, reply.id = response.status, response.headers.get("request-id", "")
                streamed = response.content_type == "text/event-stream"
                async for part in response.content.iter_any():
                    parts.append(part)
                    if arrivals or _TOKEN.search(part):
                        arrivals.append(time.monotonic())
        except (aiohttp.ClientError, TimeoutError) as error:
            reply.error = repr(error)
        reply.seconds = time.monotonic() - start
        reply.first_token = arrivals[0] - start if arrivals else reply.seconds
        reply.longest_pause = max((b - a for a, b in itertools.pairwise(arrivals)), default=0)

        received = b"".join(parts)
        if reply.status == 200 and (streamed or not reply.error):
            try:
                _READERS[path](reply, received, streamed)
            except msgspec.DecodeError as error:
                reply.error = repr(error)
        if not reply.whole:
            reply.error = reply.error or received[-300:].decode(errors="replace")
        return reply

    async def expect(self, path: str, body: bytes, answer: Answer) -> Reply:
        reply = await self.ask(path, body)
        if not reply.says(answer):
            said = reply.error or reply.text[-300:] or str(reply.calls)[:300]
            raise WrongAnswer(f"{self._url}{path}: {reply.status} {said}")
        return reply

    async def send_by_hand(
        self, path: str, body: bytes, withheld: int = 0
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A bare connection that has sent all but `withheld` bytes, for a client that will misbehave."""
        url = urlsplit(self._url)
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        # Otherwise the kernel would go on reading for us, by the megabyte.
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        head = f"POST {path} HTTP/1.1\r\nhost: {url.netloc}\r\nx-api-key: {self._key}\r\n"
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body[: len(body) - withheld])
        await writer.drain()
        return reader, writer
