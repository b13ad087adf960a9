"""Generated usage of teams that work with agents, posted by the gateway's own meter."""

import functools
import itertools
import math
import random
from collections.abc import Iterator, Sequence

from bench.client import WrongAnswer
from gateway.accounts import Accounts, clock
from gateway.accounts.batch import BatchPoster
from gateway.accounts.connection import MeterConnection
from gateway.accounts.entries import AdmissionRequest, Record, Settlement
from gateway.accounts.reports import Scope
from gateway.config import Limits
from gateway.money import UNIT, Price

PEOPLE = ("ana", "bo", "chidi", "dmitri", "eun-ji", "farah", "goran", "hana", "inês", "jamal")
MODELS = {"large": 4, "medium": 2, "small": 1}  # how dear and how slow each is
_BATCH = 500
_MEAN_SESSION = 20  # requests


def fill(accounts: Accounts, rng: random.Random, organisations: Sequence[str], count: int, days: int) -> None:
    """Each organisation gets credit, and a key for each of its people."""
    admin, keys = accounts.administration("python"), {}
    for name in organisations:
        admin.create_organisation(name)
        admin.add_credit(name, 10**6)
        keys |= {(name, person): admin.create_key(name, name=person)["id"] for person in PEOPLE}
    connection = MeterConnection(accounts.database)
    poster = BatchPoster(connection, Limits(concurrency=count, requests_per_minute=count), "bench")
    records = itertools.islice(_records(rng, organisations, keys, days), count)
    while batch := list(itertools.islice(records, _BATCH)):
        settlements = [Settlement(record.id, record.organisation, record) for record in batch]
        for entries in (list(map(_admission, batch)), settlements):
            connection.transact(functools.partial(poster.post, entries))
    connection.close()

    if (stored := accounts.reports.sums(Scope())[0]["requests"]) != count:
        raise WrongAnswer(f"{stored} of {count} records were stored")


def _records(rng: random.Random, organisations: Sequence[str], keys: dict, days: int) -> Iterator[Record]:
    """Session after session. Earlier organisations are busier, and so are afternoons."""
    now, ranks = clock.now(), range(len(organisations))
    while True:
        moment = now - rng.randrange(days * clock.DAY)
        if rng.random() > 0.6 - 0.4 * math.cos((moment / clock.HOUR - 3) / 24 * math.tau):
            continue
        [rank], person = rng.choices(ranks, [1 / (at + 2) for at in ranks]), rng.choice(PEOPLE)
        who = {"organisation": organisations[rank], "key_id": keys[organisations[rank], person]}
        who |= {"user": person, "session": f"{rng.getrandbits(128):032x}", "dialect": "messages"}
        for _ in range(rng.randrange(1, 2 * _MEAN_SESSION)):
            if (moment := moment + rng.randrange(clock.MINUTE)) < now:
                yield _record(rng, moment, who, cached_share=0.85 / (1 + rank / 4))


def _record(rng: random.Random, moment: int, who: dict, cached_share: float) -> Record:
    model = rng.choice(list(MODELS))
    request = {"id": clock.new_generation_id(moment), "started_at": moment, "backend": "local", **who}
    request |= {"model": model, "requested_model": model}
    if rng.random() < 0.01:
        return Record(**request, outcome="error", status=502, error="The back end is unreachable.")
    prompt, written, size = rng.randrange(50_000), rng.randrange(2000), MODELS[model]
    read = prompt - (cached := int(prompt * cached_share * rng.uniform(0.6, 1.15)))
    first_token_ms = 100 + read * size // 50
    return Record(
        **request,
        outcome="ok",
        status=200,
        input_tokens=read,
        cached_tokens=cached,
        output_tokens=written,
        cost=((read * 10 + cached + written * 40) * size * UNIT) // (40 * 10**6),
        first_token_ms=first_token_ms,
        duration_ms=first_token_ms + written * size * 3,
    )


def _admission(record: Record) -> AdmissionRequest:
    who = record.organisation, record.key_id, record.model, record.backend, record.dialect
    return AdmissionRequest(record.id, record.started_at, *who, Price(0, 0, 0), prompt_tokens=0, max_tokens=1)
