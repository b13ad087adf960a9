"""What a hostile tenant does. Each method is one attempt, which the soak repeats for as long as it runs."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from msgspec import json

from bench.client import CHAT, MESSAGES, Client
from tests.support.pdf import document, pdf, words

RUNAWAY = "Never stop."  # the back end obeys

_MIB = 2**20
_PROBE = b"GET /healthz HTTP/1.1\r\nhost: soak\r\n\r\n"


def body_of(content: Any, model: str = "plain", **fields: Any) -> bytes:
    request = {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": content}]}
    return json.encode(request | fields)


class HostileTenant:
    def __init__(self, url: str, key: str, client: Client, seed: int) -> None:
        self._url, self._key, self._client, self._rng = url, key, client, random.Random(seed)
        self._large = body_of("word " * (6 * _MIB))
        self._refused = [
            body_of("word " * (2 * _MIB), max_tokens=-1),
            b'{"model":"plain","messages":[' + b"{}," * (10 * _MIB) + b"{}]}",
        ]
        self._digits = body_of("4123 " * (_MIB // 5), "masked")
        self._file_numbers = itertools.count()

    def abuses(self) -> list[Callable[[], Awaitable[None]]]:
        with_key = [self.large_bodies, self.refused_bodies, self.slow_uploads, self.slow_masking, self.pdfs]
        return [*with_key, self.runaway_answers, self.reports, self.wrong_keys, self.pipelining]

    async def large_bodies(self) -> None:
        await self._client.ask(MESSAGES, self._large)

    async def refused_bodies(self) -> None:
        await self._client.ask(CHAT, self._rng.choice(self._refused))

    async def slow_uploads(self) -> None:
        _, writer = await self._client.send_by_hand(MESSAGES, self._large, withheld=100)
        with contextlib.closing(writer):
            for _ in range(5):
                await asyncio.sleep(1)
                writer.write(b" ")

    async def slow_masking(self) -> None:
        await self._client.ask(MESSAGES, self._digits)

    async def pdfs(self) -> None:
        file = pdf(words(f"File {next(self._file_numbers)}"), *[words("x") * 50_000] * 3)
        await self._client.ask(MESSAGES, body_of([document(file)]))

    async def runaway_answers(self) -> None:
        await self._client.ask(MESSAGES, body_of(RUNAWAY, stream=self._rng.random() < 0.5))

    async def reports(self) -> None:
        await self._pipeline(self._get("/v1/usage", self._key) * 20)

    async def wrong_keys(self) -> None:
        keys = (f"sk-gw-{self._rng.randbytes(24).hex()}" for _ in range(200))
        await self._pipeline(b"".join(self._get("/v1/models", key) for key in keys))

    async def pipelining(self) -> None:
        await self._pipeline(_PROBE * 10_000)

    def _get(self, path: str, key: str) -> bytes:
        return f"GET {path} HTTP/1.1\r\nhost: soak\r\nx-api-key: {key}\r\n\r\n".encode()

    async def _pipeline(self, requests: bytes) -> None:
        url = urlsplit(self._url)
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        try:
            writer.write(requests + _PROBE.replace(b"\r\n\r\n", b"\r\nconnection: close\r\n\r\n"))
            while await reader.read(_MIB):
                pass
        finally:
            writer.transport.abort()
