"""The soak's second part: one worker, a hostile tenant and a well-behaved one."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import json

from bench.answers import Answer
from bench.backend import Backend, Step
from bench.client import MESSAGES, Client
from bench.conversations import conversation
from bench.gateways import Running
from bench.replies import Reply
from bench.soak.abuses import RUNAWAY, HostileTenant
from tests.support.server import Server

SLOWEST_ANSWER = 1.0  # seconds
MOST_MEMORY = 400  # MiB

_CLIENTS_PER_ABUSE = 3
_ANSWER = Answer(["All ", "is ", "well."])
_SETTINGS = """
limits = {{ concurrency = 32, requests_per_minute = 1_000_000 }}
backends.own = {{ url = "{url}/v1" }}
backends.hosted = {{ url = "{url}/v1", mask = true }}
models.plain = {{ backends = "own" }}
models.masked = {{ backends = "hosted" }}
"""


@dataclass
class Neighbours:
    """What happened. `replies` are the well-behaved tenant's."""

    replies: list[Reply] = field(default_factory=list)
    attempts: Counter[str] = field(default_factory=Counter)
    peak_mib: float = 0
    log: str = ""

    @property
    def slowest(self) -> float:
        return max(reply.seconds for reply in self.replies)

    def findings(self) -> dict[str, list[str]]:
        failed = [f"{reply.status} {reply.error}" for reply in self.replies if not reply.says(_ANSWER)]
        slow = [f"{reply.seconds:.2f} s" for reply in self.replies if reply.seconds > SLOWEST_ANSWER]
        return {
            "The well-behaved tenant got every answer": failed,
            f"It waited {SLOWEST_ANSWER:g} s at most": slow,
            f"The server stayed under {MOST_MEMORY} MiB": (
                [f"{self.peak_mib:.0f} MiB"] if self.peak_mib >= MOST_MEMORY else []
            ),
            "The hostile tenant caused no traceback": [
                line for line in self.log.splitlines() if "Traceback" in line
            ],
        }


async def run_neighbours(folder: Path, seconds: float, seed: int) -> Neighbours:
    seen = Neighbours()
    async with contextlib.AsyncExitStack() as stack:
        backend = await stack.enter_async_context(Backend(_script))
        (settings := folder / "gateway.toml").write_text(_SETTINGS.format(url=backend.url))
        server = Server(folder, GATEWAY_CONFIG=settings)
        stack.callback(server.kill)
        gateway = Running(await asyncio.to_thread(server.wait_until_ready))
        server.cli("orgs", "create", "hostile")
        key = server.cli("keys", "create", "hostile")
        tenant = HostileTenant(
            server.url, key, await stack.enter_async_context(Client(server.url, key)), seed
        )
        calm = await stack.enter_async_context(Client(server.url))

        work = [_repeat(abuse, seen) for abuse in tenant.abuses() * _CLIENTS_PER_ABUSE]
        tasks = [asyncio.create_task(each) for each in (*work, _watch_memory(gateway, seen))]
        asking = asyncio.create_task(_behave_well(calm, seconds, seed, seen))
        try:
            await asyncio.sleep(seconds)
        finally:
            for task in tasks:
                task.cancel()
        await asking
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
        seen.log = server.log
    return seen


def _script(body: bytearray) -> Iterator[Step]:
    streamed = b'"stream":true' in body
    if RUNAWAY.encode() in body:
        endless = Answer(["and on " * 1000] * 10)
        yield endless.opening() if streamed else b'HTTP/1.1 200 OK\r\n\r\n{"choices":[{"message":{"content":"'
        yield from itertools.cycle([b"".join(endless.events()) if streamed else endless.text.encode(), 0.001])
    yield from _ANSWER.streamed() if streamed else [_ANSWER.whole()]


async def _repeat(abuse: Callable[[], Awaitable[None]], seen: Neighbours) -> None:
    while True:
        seen.attempts[abuse.__name__.replace("_", " ")] += 1
        with contextlib.suppress(OSError):  # the gateway may hang up on it
            await abuse()
        await asyncio.sleep(0.1)


async def _behave_well(client: Client, seconds: float, seed: int, seen: Neighbours) -> None:
    rng, clock = random.Random(seed), asyncio.get_running_loop().time
    bodies = [json.encode(conversation(rng, 40, 3, model=name, stream=True)) for name in ("plain", "masked")]
    end = clock() + seconds
    while clock() < end:
        seen.replies.append(await client.ask(MESSAGES, rng.choice(bodies)))
        await asyncio.sleep(0.2)


async def _watch_memory(gateway: Running, seen: Neighbours) -> None:
    while True:
        seen.peak_mib = max(seen.peak_mib, await asyncio.to_thread(gateway.memory_mib))
        await asyncio.sleep(0.05)
