"""What each request asks, how its back end fails and how its client leaves: all from the seed."""

import random
from dataclasses import dataclass
from enum import StrEnum, auto

from msgspec import json

from bench.answers import Answer, Usage
from bench.client import CHAT, MESSAGES
from bench.conversations import conversation, in_chat_dialect, prose, text, tokens, with_blocks

ORGANISATIONS = ("acme", "globex", "initech")


class Fault(StrEnum):
    SERVER_ERROR = auto()
    NO_ANSWER = auto()  # it hangs up before the head
    NOT_HTTP = auto()
    STALL_BEFORE_HEAD = auto()
    STALL = auto()
    CUT = auto()
    EARLY_END = auto()  # HTTP ends in good order, but the answer has not
    GARBAGE = auto()  # in place of a part of the answer, which then goes on
    ERROR_EVENT = auto()


class Leaving(StrEnum):
    MID_BODY = auto()
    BEFORE_HEAD = auto()
    MID_STREAM = auto()
    NOT_READING = auto()


@dataclass(frozen=True)
class Job:
    number: int
    organisation: str
    path: str
    streamed: bool
    masked: bool
    address: str  # in the prompt, for the back end to repeat
    body: bytes
    answer: Answer
    faults: list[Fault]  # one for each call to a back end; later calls go well
    leaving: Leaving | None


def make_job(seed: int, number: int) -> Job:
    rng = random.Random(f"{seed} {number}")
    # A client that stops reading takes megabytes to hold the gateway up, so it is the rarest.
    (leaving,) = rng.choices([None, *Leaving], weights=[170, 9, 9, 10, 2])
    (fault_count,) = rng.choices([0, 1, 2], weights=[80, 12, 8])  # two defeat the failover
    streamed = leaving in (Leaving.MID_STREAM, Leaving.NOT_READING) or rng.random() < 0.6
    path, masked, uses_tools = rng.choice([MESSAGES, CHAT]), rng.random() < 0.4, rng.random() < 0.4
    address = f"user{number}@mail.example-corp.com"

    turns, tools = (rng.choice([0, 3, 40]), 3) if uses_tools else (0, 0)
    # Conversations start in few ways, so that routing and the prefix cache soon hold them all. What
    # memory grows by after that is a leak.
    opening = random.Random(rng.randrange(3 if turns == 40 else 200))
    request = conversation(opening, turns, tools, model="masked" if masked else "plain", stream=streamed)
    request = with_blocks(request, text(f"Job #{number} is for <{address}>."))

    said = [*tokens(rng, rng.randint(1, 20)), f" {address} ", *tokens(rng, rng.randint(1, 20))]
    if leaving is Leaving.NOT_READING:
        said += [prose(rng, 4000)] * 400
    calls = [("tool_1", {"arg_0": address, "arg_1": prose(rng, 10)})] * rng.randint(1, 2) if tools else []
    usage = Usage(rng.randint(1, 5000), rng.choice([0, 1024]), rng.randint(1, 500))
    return Job(
        number=number,
        organisation=rng.choice(ORGANISATIONS),
        path=path,
        streamed=streamed,
        masked=masked,
        address=address,
        body=json.encode(in_chat_dialect(request) if path == CHAT else request),
        answer=Answer(said, calls, usage),
        faults=rng.choices(list(Fault), k=fault_count),
        leaving=leaving,
    )
