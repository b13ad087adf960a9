"""How one worker starts, and how it bears many streams, huge requests and a client that stops reading."""

import asyncio
import contextlib
import dataclasses
import random
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator

from msgspec import json

from bench.answers import Answer
from bench.backend import Backend, Step
from bench.client import CHAT, MESSAGES, Client, WrongAnswer
from bench.conversations import Body, conversation, image, prose, text, tokens, with_blocks
from bench.cost import measure
from bench.gateways import Running, contenders, running
from bench.replies import Reply
from bench.table import Row, table
from bench.workloads import Workload, paced, small

_OPENED_EVERY = 0.002  # seconds
_LARGE = 30 * 2**20
_CLIENT_TIMEOUT = 3  # seconds; the default is a minute


async def start(backend: Backend, rng: random.Random, seconds: float) -> str:
    workload, rows = small(rng), []
    backend.script = workload.script
    for name, starter in contenders().items():
        began = time.monotonic()
        async with running(backend, starter) as gateway, Client(gateway.url) as client:
            await workload.send(client)
            took = time.monotonic() - began
            await gateway.settled()
            rows.append([name, took, gateway.memory_mib()])
    return table(["Start", "First answer, s", "Idle memory, MiB"], rows)


async def slow_streams(backend: Backend, rng: random.Random, seconds: float, count: int = 5000) -> str:
    workload = paced(rng, count=8, gap=2.5)
    async with _warm_gateway(backend, rng) as gateway:
        idle = gateway.memory_mib()
        streams = asyncio.create_task(_open_streams(gateway.url, backend, workload, count))
        memory, at_once = await asyncio.gather(
            _peak(gateway.memory_mib, streams), _peak(lambda: backend.answering, streams)
        )
    failures = [reply for reply in streams.result() if not reply.says(workload.answer)]
    for status, reply in {reply.status: reply for reply in failures}.items():
        print(f"A stream failed with status {status}: {reply.error}", file=sys.stderr)
    row = [f"{count:,} on one worker", at_once, len(failures), 1024 * (memory - idle) / at_once]
    return table(["Slow streams", "Open at once", "Failed", "KiB each"], [row])


async def burst(backend: Backend, rng: random.Random, seconds: float, count: int = 500) -> str:
    workload = paced(rng, count=8, gap=0.25)

    async def first_tokens(url: str, path: str) -> list[float]:
        replies = await _open_streams(url, backend, dataclasses.replace(workload, path=path), count)
        if wrong := [reply for reply in replies if not reply.says(workload.answer)]:
            raise WrongAnswer(f"{len(wrong)} streams failed: {wrong[0].error}")
        waits = [1000 * reply.first_token for reply in replies]
        return [statistics.median(waits), max(waits)]

    async with _warm_gateway(backend, rng) as gateway:
        own, through = await first_tokens(backend.url, CHAT), await first_tokens(gateway.url, MESSAGES)
    added = [after - before for before, after in zip(own, through, strict=True)]
    return table(
        [f"First token of {count} streams", "Median, ms", "Slowest, ms"],
        [["The back end alone", *own], ["Through the gateway", *through], ["Difference", *added]],
    )


async def large_requests(backend: Backend, rng: random.Random, seconds: float) -> str:
    answer, bystander = Answer(tokens(rng, 30)), paced(rng, count=50, gap=0.01)
    rows: list[Row] = []
    async with _warm_gateway(backend, rng) as gateway:
        for shape, request in _large_shapes(rng):
            large = Workload(request, answer)
            if not rows:  # what the driver itself adds, busy as it is with the same bytes
                direct = (dataclasses.replace(each, path=CHAT) for each in (large, bystander))
                rows.append([f"{shape}, with no gateway", *await _delays(backend.url, backend, *direct)])
            rows.append([shape, *await _delays(gateway.url, backend, large, bystander)])
    header = ["30 MiB request", "Takes, ms", "Delays a running stream by, ms", "A new stream by, ms"]
    return table(header, rows)


async def stalled_client(backend: Backend, rng: random.Random, seconds: float) -> str:
    answer, sent = Answer([prose(rng, 1000)]), 0

    def flood(body: bytearray) -> Iterator[Step]:
        nonlocal sent
        yield answer.opening()
        (event,) = answer.events()
        while sent < 2**30:
            sent += len(event)
            yield event
        yield answer.ending()

    async with (
        _warm_gateway(backend, rng, GATEWAY_CLIENT_TIMEOUT=_CLIENT_TIMEOUT) as gateway,
        Client(gateway.url) as client,
    ):
        backend.script, idle, began = flood, gateway.memory_mib(), time.monotonic()
        request = conversation(rng, stream=True, model="endless", max_tokens=10**9)  # or the answer is cut
        reader, writer = await client.send_by_hand(MESSAGES, json.encode(request))
        (worker,), address = gateway.master.children(), writer.get_extra_info("sockname")

        async def until_dropped() -> float | str:
            while (waited := time.monotonic() - began) < 10 * _CLIENT_TIMEOUT:
                if not backend.answering and all(each.raddr != address for each in worker.net_connections()):
                    return waited
                await asyncio.sleep(0.05)
            return "not dropped"

        with contextlib.closing(writer):
            if b" 200 " not in (status := await asyncio.wait_for(reader.readline(), 10)):
                raise WrongAnswer(status)
            dropped = asyncio.create_task(until_dropped())
            growth = await _peak(gateway.memory_mib, dropped) - idle
    header = ["A client stops reading", "Back end wrote, MiB", "Memory grew by, MiB", "Dropped after, s"]
    return table(header, [[f"Time-out of {_CLIENT_TIMEOUT} s", sent / 2**20, growth, dropped.result()]])


async def history(backend: Backend, rng: random.Random, seconds: float) -> str:
    rows: list[Row] = []
    shorter = None
    async with running(backend) as gateway:
        for turns in (60, 600, 6000):
            workload = Workload(conversation(rng, turns, tools=1), Answer(tokens(rng, 30)), clients=2)
            cpu = (await measure(gateway, backend, workload, seconds / 2)).cpu_ms
            rows.append(
                [f"{turns:,} turns", len(workload.body) / 1000, cpu, cpu / shorter if shorter else ""]
            )
            shorter = cpu
    return table(["History", "Request, kB", "CPU, ms", "Times the row above"], rows)


PARTS = {
    each.__name__: each for each in (start, slow_streams, burst, large_requests, stalled_client, history)
}


@contextlib.asynccontextmanager
async def _warm_gateway(backend: Backend, rng: random.Random, **variables: object) -> AsyncIterator[Running]:
    async with running(backend, **variables) as gateway:
        await measure(gateway, backend, small(rng), 0.2)
        yield gateway


async def _open_streams(url: str, backend: Backend, workload: Workload, count: int) -> list[Reply]:
    backend.script = workload.script
    async with Client(url) as client:
        streams, began = [], time.monotonic()
        for number in range(count):
            await asyncio.sleep(began + number * _OPENED_EVERY - time.monotonic())
            streams.append(asyncio.create_task(client.ask(workload.path, workload.body)))
        return await asyncio.gather(*streams)


async def _peak(read: Callable[[], float], during: asyncio.Task[object]) -> float:
    peak = read()
    while not during.done():
        await asyncio.wait([during], timeout=0.25)
        peak = max(peak, read())
    return peak


def _large_shapes(rng: random.Random) -> Iterator[tuple[str, Body]]:
    def filling(part: object) -> int:
        return _LARGE // (len(json.encode(part)) + 1)

    base, page, word = conversation(rng), prose(rng, 10_000), text("ok")
    pair = [{"role": role, "content": "Go on. " * 40} for role in ("user", "assistant")]
    long_text = with_blocks(base, text(page * filling(page)))
    turns = 100 * filling(conversation(rng, 100, tools=1)["messages"])
    yield "One image", with_blocks(base, image(rng, _LARGE * 3 // 4))
    yield "One long text", long_text
    yield "An agent's history", conversation(rng, turns, tools=24)
    yield "99,999 messages", base | {"messages": pair * 49_999 + base["messages"]}  # 100,000 are allowed
    yield "230,000 blocks", with_blocks(base, *[word] * 230_000)  # near the limit on keys and values
    yield "One long text, masked", long_text | {"model": "masked"}
    yield "An agent's history, masked", conversation(rng, turns, tools=24, model="masked")


async def _delays(url: str, backend: Backend, large: Workload, bystander: Workload) -> list[float]:
    """In ms: what the large request takes, and how late the latest token and first token of others are."""
    backend.script = lambda body: (large if len(body) > 2**16 else bystander).script(body)
    seen: list[Reply] = []
    _ = large.body  # encoding it holds the driver, so do that before anyone watches

    async def send_large() -> Reply:
        await asyncio.sleep(0.5)
        return await large.send(client)

    async def watch(delay: float) -> None:
        await asyncio.sleep(delay)
        while not sending.done():
            seen.append(await bystander.send(client))

    async with Client(url) as client:
        sending = asyncio.create_task(send_large())
        # Staggered, so that at any moment some are in mid-stream and one is about to start.
        await asyncio.gather(sending, *(watch(number / 10) for number in range(5)))
    pause, wait = max(each.longest_pause for each in seen), max(each.first_token for each in seen)
    return [1000 * each for each in (sending.result().seconds, pause - bystander.gap, wait - bystander.gap)]
