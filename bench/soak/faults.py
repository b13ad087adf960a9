"""The script of the soak's back ends: it answers each job, or fails as the job says."""

import random
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import json

from bench.answers import Answer
from bench.backend import END_OF_STREAM, Step, event, response
from bench.soak.jobs import Fault, Job, Leaving

TIMEOUT = 3  # seconds that the gateway waits for a silent back end or client
STALL = TIMEOUT + 1.0

_JOB = re.compile(rb"Job #(\d+) is for <(.+?)>")


class FaultyModel:
    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}  # those in progress
        self.played: Counter[Fault] = Counter()
        self.unmasked: list[int] = []  # jobs whose address should not have come here
        self._calls: Counter[int] = Counter()

    def script(self, body: bytearray) -> Iterator[Step]:
        found = _JOB.search(body)
        job = self.jobs.get(int(found[1])) if found else None
        if not (found and job):  # its client has left already
            yield response(503, {"error": {"message": "No such job."}})
            return
        if job.masked and job.address.encode() in body:
            self.unmasked.append(job.number)
        call = self._calls[job.number]
        self._calls[job.number] += 1
        rng = random.Random(f"{job.answer.usage} {call}")
        answer = _as_the_model_sees_it(job, found[2].decode())
        streamed = bool(json.decode(body).get("stream"))

        if job.leaving is Leaving.BEFORE_HEAD:
            yield 0.3
        if call < len(job.faults):
            self.played[job.faults[call]] += 1
            yield from _failing(job.faults[call], answer, streamed, rng)
        elif streamed:
            yield from answer.streamed(0 if job.leaving is Leaving.NOT_READING else rng.choice([0, 0.01]))
        else:
            yield answer.whole()


def _as_the_model_sees_it(job: Job, address: str) -> Answer:
    """With the placeholder, if there is one, and split as a tokenizer would."""
    halves = [f" {address[:8]}", f"{address[8:]} "]
    tokens = [part for token in job.answer.tokens for part in (halves if job.address in token else [token])]
    calls = [(name, arguments | {"arg_0": address}) for name, arguments in job.answer.calls]
    return Answer(tokens, calls, job.answer.usage)


def _failing(fault: Fault, answer: Answer, streamed: bool, rng: random.Random) -> Iterator[Step]:
    """Some of the answer is always lost, so that a gateway which overlooks the fault is found out."""
    if streamed:
        events = answer.events()
        at = rng.randrange(len(events))
        before, lost = answer.opening() + b"".join(events[:at]), events[at]
        after = b"".join(events[at + 1 :]) + answer.ending()
    else:
        whole = answer.whole()
        at = whole.index(b'"content":')
        before, lost, after = whole[:at], whole[at : at + 12], whole[at + 12 :]
    overloaded = {"error": {"message": "The engine is overloaded.", "type": "server_error"}}

    match fault:
        case Fault.SERVER_ERROR:
            yield response(rng.choice([500, 502, 503]), overloaded)
            return
        case Fault.ERROR_EVENT:
            error = event(json.encode(overloaded)) + event(b"[DONE]") + END_OF_STREAM
            yield before + error if streamed else response(200, overloaded)
            return
        case Fault.GARBAGE:
            yield before + (event(b'{"choices":[{"del\xff') if streamed else b"\xff" * len(lost)) + after
            return
        case Fault.EARLY_END:
            yield before + END_OF_STREAM if streamed else response(200, {"choices": []})
            return
        case Fault.CUT:
            yield before + lost[: rng.randrange(len(lost) // 2)]
        case Fault.STALL:
            yield from (before, STALL)
        case Fault.STALL_BEFORE_HEAD:
            yield STALL
        case Fault.NOT_HTTP:
            yield rng.randbytes(200) + b"\r\n\r\n"
    raise ConnectionError
