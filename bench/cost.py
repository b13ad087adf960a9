"""What one request of a workload costs a gateway."""

import asyncio
import statistics
import time
from dataclasses import dataclass

from bench.backend import Backend
from bench.client import COUNT, Client, WrongAnswer
from bench.gateways import Running
from bench.workloads import Workload
from tests.support.server import KEY


@dataclass(frozen=True)
class Cost:
    cpu_ms: float  # with all of the workload's clients at once
    alone_ms: float  # the median time to the last byte, with one client


async def measure(
    gateway: Running, backend: Backend, workload: Workload, seconds: float, key: str = KEY
) -> Cost:
    backend.script = workload.script
    async with Client(gateway.url, key) as client:
        await workload.send(client)  # whatever is loaded on first use
        await gateway.settled()
        await _keep_sending(client, workload, workload.clients, seconds / 4)
        calls_before, cpu_before = backend.calls, gateway.cpu_seconds()
        answered = len(await _keep_sending(client, workload, workload.clients, seconds))
        calls, cpu = backend.calls - calls_before, gateway.cpu_seconds() - cpu_before
        alone = await _keep_sending(client, workload, 1, seconds / 4)
    if calls != (0 if workload.path == COUNT else answered * workload.calls):
        raise WrongAnswer(f"{answered} answers came from {calls} calls to the back end")
    return Cost(1000 * cpu / answered, 1000 * statistics.median(alone))


async def _keep_sending(client: Client, workload: Workload, clients: int, seconds: float) -> list[float]:
    """How long each request took."""
    durations: list[float] = []
    deadline = time.monotonic() + seconds

    async def one_after_another() -> None:
        while time.monotonic() < deadline:
            durations.append((await workload.send(client)).seconds)

    await asyncio.gather(*(one_after_another() for _ in range(clients)))
    return durations
