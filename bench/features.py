"""The cost of each feature and each way of deploying, with a small and a large request."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pytest

from bench import pdfs
from bench.answers import Answer
from bench.backend import Backend, Step
from bench.client import CHAT, COUNT
from bench.conversations import conversation, document, in_chat_dialect, prose, text, tokens, with_blocks
from bench.cost import measure
from bench.gateways import Running, running
from bench.table import Row, table
from bench.workloads import Workload, agent, huge, small
from tests.support.postgres import Postgres
from tests.support.server import KEY


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    plain: Workload | None = None  # the same without the feature, measured just before it
    key: Callable[[Running], str] = lambda gateway: KEY
    variables: dict[str, object] | None = None  # if it needs a server of its own


def tool_replies(rng: random.Random) -> Iterator[Case]:
    """Unstreamed tool calls"""
    request = conversation(rng, tools=1, max_tokens=32_000)
    yield Case("1 short call", Workload(request, _calling(rng, 1, 10), clients=8))
    yield Case("10 calls of 10 kB", Workload(request, _calling(rng, 10, 2000), clients=8))


def tool_streams(rng: random.Random) -> Iterator[Case]:
    """Streamed tool arguments"""
    request = conversation(rng, tools=1, stream=True, max_tokens=32_000)
    yield Case("1 short call", Workload(request, _calling(rng, 1, 10), clients=8))
    yield Case("100 kB, 8 characters a chunk", Workload(request, _calling(rng, 1, 20_000), clients=2))


def stop_sequences(rng: random.Random) -> Iterator[Case]:
    """Stop sequences"""
    for count, length in ((1, 300), (50, 5000)):
        plain = Workload(
            conversation(rng, stream=True, max_tokens=32_000), Answer(tokens(rng, length)), clients=8
        )
        # Each starts as the answer's text often does, so that text is held back, but none occurs.
        stops = [f"{prose(rng, 2)}§{number}" for number in range(count)]
        stopping = replace(plain, request=plain.request | {"stop_sequences": stops})
        yield Case(f"{count} on {length:,} tokens", stopping, plain)


def count_tokens(rng: random.Random) -> Iterator[Case]:
    """`count_tokens`, estimated"""
    for name, plain in (*_small_and_agent(rng), ("huge", huge(rng))):
        yield Case(name, replace(plain, path=COUNT, answer=Answer([])))


def pdf(rng: random.Random) -> Iterator[Case]:
    """PDF"""
    request, answer, serial = conversation(rng), Answer(tokens(rng, 30)), itertools.count()
    for name, pages in (("1 page", 1), ("100 pages", 100)):
        file = pdfs.report(rng, pages)
        repeated = Workload(with_blocks(request, document(file)), answer, proof=pdfs.LAST_LINE)

        def unseen(file: bytes = file) -> dict[str, object]:
            return with_blocks(request, document(b"%b%% copy %d\n" % (file, next(serial))))

        yield Case(f"{name}, first time", replace(repeated, fresh_request=unseen))
        yield Case(f"{name}, repeated", repeated)


def masking(rng: random.Random) -> Iterator[Case]:
    """Masking"""
    for (name, plain), count in itertools.product(_small_and_agent(rng), (1, 200)):
        addresses = text(" ".join(f"user{number}@mail.example-corp.com" for number in range(count)))
        plain = replace(plain, request=with_blocks(plain.request, addresses))
        masked = replace(plain, request=plain.request | {"model": "masked"}, proof="EMAIL_")
        yield Case(f"{name}, {count} to mask", masked, plain)


def credit(rng: random.Random) -> Iterator[Case]:
    """Credit and a token limit"""

    def prepaid_key(gateway: Running) -> str:
        with gateway.accounts() as accounts:
            admin, name = (
                accounts.administration("python"),
                accounts.directory.ensure_organisation("prepaid").name,
            )
            admin.update_organisation(name, tokens_per_minute=10**11)
            admin.add_credit(name, 10**6)
            return admin.create_key(name)["key"]

    for name, plain in _small_and_agent(rng):
        yield Case(name, plain, plain, key=prepaid_key)


def chat(rng: random.Random) -> Iterator[Case]:
    """A Chat Completions client"""
    for (name, workload), stream in itertools.product(_small_and_agent(rng), (False, True)):
        plain = replace(workload, request=workload.request | {"stream": stream})
        in_chat = replace(plain, request=in_chat_dialect(plain.request), path=CHAT)
        yield Case(f"{name}, {'streamed' if stream else 'unstreamed'}", in_chat, plain)


class _Searching(Workload):
    def script(self, body: bytearray) -> Iterable[Step]:
        if b"An excerpt of the page." in body:
            return super().script(body)
        return [Answer([], [("web_search", {"query": "high water in Oslo"})]).whole()]


def search(rng: random.Random) -> Iterator[Case]:
    """One web search"""
    for name, workload in _small_and_agent(rng):
        plain = replace(workload, request=workload.request | {"stream": False})
        tools = [*plain.request.get("tools", ()), {"type": "web_search_20250305", "name": "web_search"}]
        yield Case(
            name, _Searching(plain.request | {"tools": tools}, plain.answer, plain.clients, calls=2), plain
        )


def postgres(rng: random.Random) -> Iterator[Case]:
    """PostgreSQL"""
    try:
        cluster = Postgres()
    except pytest.skip.Exception:  # it is not installed
        return
    with contextlib.closing(cluster):
        for name, plain in _small_and_agent(rng):
            yield Case(name, plain, plain, variables={"DATABASE_URL": cluster.new_database()})


def workers(rng: random.Random) -> Iterator[Case]:
    """Four workers on the one core"""
    for name, plain in _small_and_agent(rng):
        yield Case(name, plain, plain, variables={"WEB_CONCURRENCY": 4})


PARTS = {
    each.__name__: each
    for each in (
        *(tool_replies, tool_streams, stop_sequences, count_tokens, pdf),
        *(masking, credit, chat, search, postgres, workers),
    )
}


async def costs(backend: Backend, parts: Sequence[str], seed: int, seconds: float) -> str:
    rows: list[Row] = []
    async with running(backend) as gateway:
        for feature in (PARTS[part] for part in parts):
            with contextlib.closing(feature(random.Random(seed))) as cases:
                for case in cases:
                    rows.append(
                        [feature.__doc__, case.name, *await _figures(gateway, backend, case, seconds)]
                    )
    header = ["Feature", "Case", "Request, kB", "CPU, ms", "Of which extra, ms", "Alone, median ms"]
    return table(header, rows, labels=2)


async def _figures(shared: Running, backend: Backend, case: Case, seconds: float) -> Row:
    server = running(backend, **case.variables) if case.variables else contextlib.nullcontext(shared)
    plain = case.plain and await measure(shared, backend, case.plain, seconds)
    async with server as gateway:
        cost = await measure(gateway, backend, case.workload, seconds, case.key(gateway))
    extra = cost.cpu_ms - plain.cpu_ms if plain else ""
    return [len(case.workload.body) / 1000, cost.cpu_ms, extra, cost.alone_ms]


def _small_and_agent(rng: random.Random) -> list[tuple[str, Workload]]:
    return [("small", small(rng)), ("agent", agent(rng))]


def _calling(rng: random.Random, calls: int, words: int) -> Answer:
    return Answer([], [("tool_0", {"arg_0": prose(rng, words)}) for _ in range(calls)])
