"""How long an operator waits for the CLI, the console and the admin API, with few records and with many."""

import functools
import random
import re
import statistics
import time
from collections.abc import Callable, Iterator

import requests

from bench import history
from bench.backend import Backend
from bench.client import PATIENCE, WrongAnswer
from bench.gateways import Running, running
from bench.table import table

_SECRET = "the-bench-operator"
_ORGANISATIONS = [f"team-{number}" for number in range(20)]
_RECORDS = 500, 1_000_000

# Each with something that its output must hold.
_COMMANDS = {
    "--help": "serve",
    "orgs list": "team-0",
    "usage report": "team-",
    "usage list --csv": "team-",
}
_PAGES = {
    "/admin": "Overview",  # a short history may have nothing in its last day
    "/admin?period=30d": "team-",
    "/admin/spending?period=30d&by=key": "team-",
    "/admin/spending?period=30d&by=session": "team-",
    "/admin/requests": "team-",
    "/admin/organisations": "team-0",
    "/admin/organisation?name=team-0": "key_",
    "/admin/api/organisations": "team-0",
    "/admin/api/usage?by=key": "key_",
    "/admin/api/records?organisation=team-0": "team-0",
}


async def waits(backend: Backend, rng: random.Random) -> str:
    columns = []
    for records in _RECORDS:
        async with running(backend, GATEWAY_ADMIN_SECRET=_SECRET) as gateway:
            await gateway.settled()
            with gateway.accounts() as accounts:
                history.fill(accounts, rng, _ORGANISATIONS, records, days=30)
            columns.append([*_time_commands(gateway), *_time_pages(gateway)])
    names = [*(f"`gateway {command}`" for command in _COMMANDS), *(f"`{page}`" for page in _PAGES)]
    header = ["Median wait, ms", *(f"{records:,} records" for records in _RECORDS)]
    return table(header, zip(names, *columns, strict=True))


def _time_commands(gateway: Running) -> Iterator[float]:
    for command, expected in _COMMANDS.items():
        yield _median_ms(functools.partial(gateway.server.cli, *command.split()), expected, times=3)


def _time_pages(gateway: Running) -> Iterator[float]:
    with requests.Session() as browser:

        def read(page: str) -> str:
            secret = {"Authorization": f"Bearer {_SECRET}"} if page.startswith("/admin/api/") else {}
            response = browser.get(gateway.url + page, headers=secret, timeout=PATIENCE)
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
