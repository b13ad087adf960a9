"""What masking costs, on ordinary text and on the worst."""

import base64
import gc
import json
import random
import time
from collections.abc import Callable, Iterator
from itertools import count
from types import SimpleNamespace
from typing import Any
from unittest import mock

import msgspec

from bench.masking.accuracy import MASKER, STANDARD_LIBRARY, conversation, sources
from gateway.apis.chat.layout import LAYOUT
from gateway.concurrency import fairness
from gateway.errors import TooLarge
from gateway.privacy.finder import UNREAD

MIB = 2**20


def agent_request(write: Callable[[int], str]) -> dict[str, Any]:
    """A coding agent's request after 60 tool calls; `write` makes about so many characters of text."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": write(12_000)},
        {"role": "user", "content": write(50)},
    ]
    for turn in range(60):
        arguments = json.dumps({"path": write(30), "text": write(120)}, ensure_ascii=False)
        call = {
            "id": f"call_{turn}",
            "type": "function",
            "function": {"name": "edit", "arguments": arguments},
        }
        messages.append({"role": "assistant", "content": write(120), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": write(1900)})
    fields = {f"field_{n}": {"type": "string", "description": write(80)} for n in range(6)}
    schema = msgspec.Raw(msgspec.json.encode({"type": "object", "properties": fields}))
    functions = [{"name": f"tool_{n}", "description": write(1400), "parameters": schema} for n in range(24)]
    tools = [{"type": "function", "function": function} for function in functions]
    return {"model": "bench", "messages": messages, "tools": tools}


def writer(pieces: Iterator[str]) -> Callable[[int], str]:
    pending = ""

    def write(length: int) -> str:
        nonlocal pending
        while len(pending) < length:
            pending += next(pieces)
        text, pending = pending[:length], pending[length:]
        return text

    return write


def log_lines(rng: random.Random) -> Iterator[str]:
    for line in count():
        yield (
            f"2025-03-14 09:{line % 60:02}:{rng.randrange(60):02}.{rng.randrange(1000):03} "
            f"10.0.{rng.randrange(256)}.{rng.randrange(256)} ts={1741942800000 + rng.randrange(10**8)} "
            f"trace={rng.randbytes(16).hex()} order={rng.randrange(10**10)} 200 {rng.random():.6f}\n"
        )


def cpu_seconds(body: dict[str, Any], organisation: str = "bench") -> float:
    start = time.thread_time()
    MASKER.begin(organisation).mask(body, LAYOUT)
    return time.thread_time() - start


def speed() -> None:
    rng = random.Random(1)
    words = ["def", "return", "the", "file", "error", "값", "résumé", "設定", "\n", "(", ")", '"x"', "42"]
    texts = {
        "words": (rng.choice(words) + " " for _ in count()),
        "source code": (text for _, text in sources(STANDARD_LIBRARY / "asyncio")),
        "logs": log_lines(rng),
        "identifiers": (
            f"\nAuthor: <dev{n}@example.com>\nDB_PASSWORD=x{n}Zq!rT\n"
            if n % 5000 == 2500
            else rng.choice(words) + " "
            for n in count()
        ),
    }
    for name, pieces in texts.items():
        body = agent_request(writer(pieces))
        first = sorted(cpu_seconds(body, f"new {n}") for n in range(51))[25]
        again = sorted(cpu_seconds(body) for _ in range(51))[25]
        size = len(msgspec.json.encode(body)) // 1000
        print(f"agent request, {name:12}{size} KB  {first * 1000:.2f} ms, repeated {again * 1000:.2f} ms")

    masking = MASKER.begin("bench")
    masking.mask(conversation("ana@example.com"), LAYOUT)
    feed, tokens = masking.restorer(json=False).feed, rng.choices(words, k=200_000)
    start = time.thread_time()
    for token in tokens:
        feed(token)
    print(f"restoring a token  {(time.thread_time() - start) / len(tokens) * 1e9:.0f} ns")


def _timed(body: dict[str, Any]) -> tuple[float, float, str]:
    """The CPU time, the longest stretch of it without a checkpoint, and what became of the text."""
    start = last = time.thread_time()
    stall, outcome = 0.0, ""

    def no_job() -> None:
        nonlocal stall, last
        if (now := time.perf_counter()) - no_job.checked > 0.0005:  # reading the CPU clock is slow
            no_job.checked, used = now, time.thread_time()
            stall, last = max(stall, used - last), used

    no_job.checked = 0.0
    with mock.patch.object(fairness, "_current_job", SimpleNamespace(get=no_job)):
        try:
            masking = MASKER.begin(f"new {start}")
            masking.mask(body, LAYOUT)
            outcome = ", partly unread" if UNREAD in masking.counts else ""
        except TooLarge:
            outcome = ", refused"
    end = time.thread_time()
    return end - start, max(stall, end - last), outcome


def scale(mebibytes: int) -> None:
    rng, size = random.Random(1), mebibytes * MIB
    rows: dict[str, Callable[[int], str]] = {
        "words": lambda _: "the 設定 of a file 😀\n",
        "base64": lambda _: base64.b64encode(rng.randbytes(57)).decode() + "\n",
        "logs": lambda _: next(log_lines(rng)),
        "addresses": lambda n: f"user{n:07}@example.com\n",
        "phones": lambda n: f"+1415{2000000 + n}\n",
        "a table": lambda n: (
            f"{n},Ana Lima,{2155000000 + n},{512000000 + n}\n" if n else "id,name,phone,ssn\n"
        ),
        "customers": lambda n: (
            f"{n},Ana Lima,ana.lima{n}@example.com,(215) 555-{n % 10000:04},{512400000 + n},Recife\n"
            if n
            else "id,name,email,phone,ssn,city\n"
        ),
        "passwords": lambda n: f"DB_PASSWORD=x{n}Zq!rT\n",
        "quoted passwords": lambda n: f'{{"password": "x{n}Zq!rT"}},',
        "short passwords": lambda n: f"pwd={n:x}7\n",
        "names of secrets": lambda n: (
            f"a{n}_{''.join(rng.choices('abcdefgh', k=5))}_token = b\n" if n % 2 else f"k{n}key: abc\n"
        ),
        "URLs": lambda n: f"redis://:x{n}Zq@c\n",
        "cookies": lambda n: f"a=x{n}Zq9r;" if n % 99 else "\nCookie: ",
        "keys": lambda n: f"AKIA{n:016}\n",
        "cards": lambda n: f"card {4111111100000000 + n}\n",
        "labelled numbers": lambda n: f"ssn {512000000 + n}\n",
        "every label": lambda n: f"{10**10 + n} " if n % 500 else "tel card cpf cnpj rrn my number ssn iban ",
        "single digits": lambda n: "1 " * 500 + "tel ",
        "headers": lambda n: f"phone,a{n}\n",
        "inserts": lambda n: f"({n},'{2155000000 + n}')," if n else "INSERT INTO t (id, phone) VALUES ",
        "groups of digits": lambda _: f"{rng.randrange(10000):04} ",
    }
    units = (
        "a",
        "7",
        "4123 ",
        "a@b.",
        "a@b.cc ",
        "password=",
        "pwd=a ",
        "token: str\n",
        "+1 2",
        "key:a",
        "key>",
        "Authorization:",
        "phone  ",
        "phone,ssn\n",
        "call ,   ",
        "curl ",
        "pw",
        "  password:\n",
        '"key: a\\n",',
        "value=name=key",
        "user a on ",
        "_" * 4000 + " token=",
        "insert into a" + " " * 3000,
        "é@é.éé",
        "\x1b[1m4155552671",
        "text_0123456789ab",
    )
    rows |= {repr(unit)[:19]: lambda _, unit=unit: unit * 100 for unit in units}
    cpu_seconds(conversation("ana@example.com +14155552671"))
    gc.freeze()  # as the server does
    gc.set_threshold(20_000)
    for name, row in rows.items():
        text, length = [], 0
        while length < size:
            text.append(row(len(text)))
            length += len(text[-1].encode())
        body = conversation(msgspec.Raw(msgspec.json.encode("".join(text))))
        seconds, stall, outcome = min(_timed(body) for _ in range(3))
        print(f"{name:20}{mebibytes} MiB  {seconds:.2f} s, stall {stall * 1000:.0f} ms{outcome}")
