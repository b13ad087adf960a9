"""How long an operator waits for the CLI and the console, with few records and with many."""

import functools
import itertools
import random
import re
import statistics
import time
from collections.abc import Callable, Iterator

import requests

from bench.backend import Backend
from bench.client import PATIENCE, WrongAnswer
from bench.gateways import Running, running
from bench.table import table
from gateway.accounts import Accounts, clock
from gateway.accounts.batch import BatchPoster
from gateway.accounts.connection import MeterConnection
from gateway.accounts.entries import AdmissionRequest, Record, Settlement
from gateway.accounts.reports import Scope
from gateway.config import Limits
from gateway.money import UNIT, Price

_SECRET = "the-bench-operator"
_ORGANISATIONS = [f"team-{number}" for number in range(20)]
_RECORDS = 500, 1_000_000
_BATCH = 500

# Each with something that its output must hold.
_COMMANDS = {
    "--help": "serve",
    "orgs list": "team-7",
    "usage report": "team-7",
    "usage list --csv": "team-7",
}
_PAGES = {
    "/admin": "team-",
    "/admin?period=30d": "team-",
    "/admin/requests": "team-",
    "/admin/organisations": "team-7",
    "/admin/organisation?name=team-7": "key_",
}


async def waits(backend: Backend, rng: random.Random) -> str:
    columns = []
    for records in _RECORDS:
        async with running(backend, GATEWAY_ADMIN_SECRET=_SECRET) as gateway:
            await gateway.settled()
            with gateway.accounts() as accounts:
                _fill(accounts, rng, records)
            columns.append([*_time_commands(gateway), *_time_pages(gateway)])
    names = [*(f"`gateway {command}`" for command in _COMMANDS), *(f"`{page}`" for page in _PAGES)]
    header = ["Median wait, ms", *(f"{records:,} records" for records in _RECORDS)]
    return table(header, zip(names, *columns, strict=True))


def _fill(accounts: Accounts, rng: random.Random, count: int) -> None:
    """A month of requests, posted by the gateway's own meter."""
    admin, keys = accounts.administration("python"), {}
    for name in _ORGANISATIONS:
        admin.create_organisation(name)
        admin.add_credit(name, 10**6)
        keys[name] = admin.create_key(name)["id"]
    connection = MeterConnection(accounts.database)
    poster = BatchPoster(connection, Limits(concurrency=count, requests_per_minute=count), "bench")
    now, owners = clock.now(), itertools.cycle(_ORGANISATIONS)
    price = Price(UNIT, UNIT, 2 * UNIT)

    for _ in range(count // _BATCH):
        admissions, settlements = [], []
        for name in itertools.islice(owners, _BATCH):
            moment = now - rng.randrange(30 * clock.DAY)
            id, read, written = clock.new_generation_id(moment), rng.randrange(50_000), rng.randrange(2000)
            request = {"id": id, "started_at": moment, "organisation": name, "key_id": keys[name]}
            request |= {"model": "bench", "backend": "own", "dialect": "messages"}
            used = {"input_tokens": read, "output_tokens": written, "cost": price.cost(read, 0, written)}
            admissions.append(
                AdmissionRequest(**request, price=price, prompt_tokens=read, max_tokens=written)
            )
            settlements.append(Settlement(id, name, Record(**request, **used, outcome="ok", status=200)))
        for entries in (admissions, settlements):
            connection.transact(functools.partial(poster.post, entries))
    connection.close()

    if (stored := accounts.reports.sums(Scope())[0]["requests"]) != count:
        raise WrongAnswer(f"{stored} of {count} records were stored")


def _time_commands(gateway: Running) -> Iterator[float]:
    for command, expected in _COMMANDS.items():
        yield _median_ms(functools.partial(gateway.server.cli, *command.split()), expected, times=3)


def _time_pages(gateway: Running) -> Iterator[float]:
    with requests.Session() as browser:

        def read(page: str) -> str:
            response = browser.get(gateway.url + page, timeout=PATIENCE)
            response.raise_for_status()
            return response.text

        (token,) = re.findall(r'name="token" value="(.+?)"', read("/admin/sign-in"))
        browser.post(f"{gateway.url}/admin/sign-in", {"token": token, "secret": _SECRET}, timeout=PATIENCE)
        for page, expected in _PAGES.items():
            yield _median_ms(functools.partial(read, page), expected, times=9)


def _median_ms(read: Callable[[], str], expected: str, times: int) -> float:
    durations = []
    for _ in range(times):
        began = time.monotonic()
        if expected not in (output := read()):
            raise WrongAnswer(f"{expected!r} is not in {output[:500]!r}")
        durations.append(1000 * (time.monotonic() - began))
    return statistics.median(durations)
