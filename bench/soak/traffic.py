"""The soak's clients, and what they saw."""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass

from bench.answers import Usage
from bench.client import Client
from bench.replies import Reply
from bench.soak.faults import STALL, FaultyModel
from bench.soak.jobs import Fault, Job, Leaving, make_job

CLIENTS = 32

_THINKING = 0.1  # seconds between a client's requests, which leave the gateway some idle time


@dataclass(slots=True)
class Sighting:
    job: int
    organisation: str
    faults: list[Fault]
    leaving: Leaving | None
    true_usage: Usage
    reply: Reply  # empty if the client left
    intact: bool  # it says all that the model said, and nothing else
    saw_the_kill: bool  # it ran while a worker was killed, perhaps its own


class Traffic:
    def __init__(self, seed: int, model: FaultyModel, clients: Mapping[str, Client]) -> None:
        self.sightings: list[Sighting] = []
        self.killed_at = float("inf")
        self._seed, self._model, self._clients = seed, model, clients
        self._numbers = itertools.count()

    async def run(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds

        async def one_after_another() -> None:
            while time.monotonic() < deadline:
                await self._do(make_job(self._seed, next(self._numbers)))
                await asyncio.sleep(_THINKING)

        await asyncio.gather(*(one_after_another() for _ in range(CLIENTS)))

    async def _do(self, job: Job) -> None:
        client, began, reply = self._clients[job.organisation], time.monotonic(), Reply()
        self._model.jobs[job.number] = job
        if job.leaving:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):  # the gateway hung up first
                await _leave(client, job)
        else:
            reply = await client.ask(job.path, job.body)
        del self._model.jobs[job.number]
        # For a moment after the kill, a client may still pick one of the dead worker's connections.
        saw_the_kill = began - 1 < self.killed_at <= time.monotonic()
        plan = job.number, job.organisation, job.faults, job.leaving, job.answer.usage
        self.sightings.append(Sighting(*plan, reply, reply.says(job.answer), saw_the_kill))


async def _leave(client: Client, job: Job) -> None:
    rng = random.Random(job.body)
    withheld = rng.randint(1, len(job.body)) if job.leaving is Leaving.MID_BODY else 0
    reader, writer = await client.send_by_hand(job.path, job.body, withheld)
    with contextlib.closing(writer):
        match job.leaving:
            case Leaving.MID_BODY:
                await asyncio.sleep(rng.choice([0, 0.05, 0.05, STALL]))
            case Leaving.BEFORE_HEAD:
                await asyncio.sleep(rng.choice([0, 0.002, 0.1]))
            case Leaving.MID_STREAM:
                await asyncio.wait_for(reader.readuntil(b"data: "), 0.5)
            case Leaving.NOT_READING:
                await asyncio.sleep(rng.choice([1, STALL + 1]))
