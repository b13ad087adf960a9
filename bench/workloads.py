"""A workload is a request, its answer, and how many clients keep sending it."""

import functools
import itertools
import random
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import json

from bench.answers import Answer
from bench.backend import Step, response
from bench.client import MESSAGES, Client
from bench.conversations import LAST_WORDS, Body, conversation, image, prose, tokens, with_blocks
from bench.replies import Reply

_LETTERS = string.ascii_lowercase.encode()


@dataclass(frozen=True)
class Workload:
    request: Body
    answer: Answer
    clients: int = 1
    gap: float = 0  # seconds between tokens
    path: str = MESSAGES
    proof: str = LAST_WORDS  # what must reach the back end, or it refuses
    fresh_request: Callable[[], Body] | None = None  # where no two requests may be the same
    varied: bytes = LAST_WORDS.encode()  # wherever this stands, each request has another word after it
    calls: int = 1  # to the back end, for one request

    @functools.cached_property
    def body(self) -> bytes:
        return json.encode(self.request)

    def script(self, body: bytearray) -> Iterable[Step]:
        if body.rfind(self.proof.encode()) < 0:
            return [response(400, {"error": {"message": f"{self.proof!r} did not reach the back end"}})]
        return self._steps

    async def send(self, client: Client) -> Reply:
        body = json.encode(self.fresh_request()) if self.fresh_request else self.body
        if self.varied:
            body = body.replace(self.varied, self.varied + bytes(random.choices(_LETTERS, k=6)))
        return await client.expect(self.path, body, self.answer)

    @functools.cached_property
    def _steps(self) -> list[Step]:
        return self.answer.streamed(self.gap) if self.request["stream"] else [self.answer.whole()]


def small(rng: random.Random) -> Workload:
    return Workload(conversation(rng), Answer(tokens(rng, 30)), clients=16)


def agent(rng: random.Random) -> Workload:
    return Workload(conversation(rng, turns=60, tools=24, stream=True), Answer(tokens(rng, 300)), clients=8)


def fresh(rng: random.Random) -> Workload:
    """An agent's request that is new throughout."""
    return replace(agent(rng), varied=b'"text":"')


def coding(rng: random.Random) -> Workload:
    """Eight agents that read Python's own source, each from its first turn to its sixtieth."""
    whole = conversation(rng, turns=60, tools=24, stream=True)
    files = sorted(Path(random.__file__).parent.glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in files)

    def session(turns: int) -> Iterator[Body]:
        while True:
            messages = [{"role": "user", "content": f"{LAST_WORDS} {prose(rng, 30)}"}]
            for turn, said in enumerate(whole["messages"][1::2]):
                start, id = rng.randrange(len(source)), said["content"][-1]["id"]
                result = {"type": "tool_result", "tool_use_id": id, "content": source[start : start + 4000]}
                messages += said, {"role": "user", "content": [result]}
                if turn >= turns:
                    yield whole | {"messages": messages}
            turns = 0

    sessions = itertools.cycle([session(turns) for turns in range(0, 60, 8)])
    return replace(agent(rng), fresh_request=lambda: next(next(sessions)), varied=b"")


def huge(rng: random.Random) -> Workload:
    request = with_blocks(conversation(rng, turns=600, tools=120), image(rng, 3_000_000))
    return Workload(request, Answer(tokens(rng, 30)), clients=2)


def paced(rng: random.Random, count: int = 100, gap: float = 0.02) -> Workload:
    return Workload(conversation(rng, stream=True), Answer(tokens(rng, count)), clients=50, gap=gap)


WORKLOADS: dict[str, Callable[[random.Random], Workload]] = {
    workload.__name__: workload for workload in (small, agent, fresh, coding, huge, paced)
}
