"""One soak: two workers in front of two faulty back ends, from their start to the evidence."""

import asyncio
import contextlib
import time
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from bench.backend import Backend
from bench.client import Client
from bench.gateways import Running
from bench.soak.checks import PRICE
from bench.soak.evidence import Evidence, Holdings, account_of, holdings_of
from bench.soak.faults import TIMEOUT, FaultyModel
from bench.soak.jobs import ORGANISATIONS
from bench.soak.traffic import CLIENTS, Traffic
from gateway.accounts import Accounts
from gateway.accounts.heartbeat import LEASE
from tests.support.server import GUNICORN, Server, eventually

_WORKERS = 2
_CREDIT = Decimal(100_000)
_LIMITS = ({}, {"tokens_per_minute": 10**9}, {"concurrency": CLIENTS // 3})  # the last is often reached

_SETTINGS = """
workers = {workers}
ping_interval = 1
client_timeout = {timeout}
timeouts = {{ first_token = {timeout}, silence = {timeout} }}
limits = {{ concurrency = 1000, requests_per_minute = 1_000_000 }}
backends.a = {{ url = "{a}/v1" }}
backends.b = {{ url = "{b}/v1" }}
backends.masked-a = {{ url = "{a}/v1", mask = true }}
backends.masked-b = {{ url = "{b}/v1", mask = true }}
models.plain = {{ backends = ["a", "b"], price = {{ {price} }} }}
models.masked = {{ backends = ["masked-a", "masked-b"], price = {{ {price} }} }}
"""


async def soak(folder: Path, seconds: float, seed: int, database_url: str | None = None) -> Evidence:
    model = FaultyModel()
    async with contextlib.AsyncExitStack() as stack:
        backends = [await stack.enter_async_context(Backend(model.script)) for _ in range(2)]
        server = _start_server(folder, backends, database_url)
        stack.callback(server.kill)
        gateway = Running(await asyncio.to_thread(server.wait_until_ready))
        accounts = stack.enter_context(gateway.accounts())
        keys = _open_accounts(accounts)

        def holdings() -> list[Holdings]:
            eventually(lambda: len(gateway.master.children()) == _WORKERS)
            ports = [each.port for each in backends], database_url and (urlsplit(database_url).port or 5432)
            return [holdings_of(worker, folder, *ports) for worker in gateway.master.children()]

        await gateway.settled()
        at_start = await asyncio.to_thread(holdings)

        async with contextlib.AsyncExitStack() as connections:
            clients = [await connections.enter_async_context(Client(server.url, key)) for key in keys]
            traffic = Traffic(seed, model, dict(zip(ORGANISATIONS, clients, strict=True)))
            _, _, memory = await asyncio.gather(
                traffic.run(seconds),
                _kill_a_worker(gateway, traffic, after=seconds / 10),
                _watch_memory(gateway, seconds),
            )
        await _let_slots_return(accounts)

        return Evidence(
            seconds=seconds,
            sightings=traffic.sightings,
            faults=model.played,
            unmasked=model.unmasked,
            at_start=at_start,
            at_end=await asyncio.to_thread(holdings),
            accounts=[account_of(accounts, name, _CREDIT) for name in ORGANISATIONS],
            memory_mib=memory,
            log=server.log,
        )


def _start_server(folder: Path, backends: list[Backend], database_url: str | None) -> Server:
    a, b = (backend.url for backend in backends)
    price = ", ".join(f'{kind} = "{amount}"' for kind, amount in PRICE.items())
    settings = folder / "gateway.toml"
    settings.write_text(_SETTINGS.format(workers=_WORKERS, timeout=TIMEOUT, a=a, b=b, price=price))
    command = [*GUNICORN, "--config", "python:bench.soak.census"]
    database = {"DATABASE_URL": database_url} if database_url else {}
    return Server(folder, command, GATEWAY_CONFIG=settings, SOAK_FOLDER=folder, **database)


def _open_accounts(accounts: Accounts) -> list[str]:
    """A key of each organisation."""
    admin = accounts.administration("python")
    for name, limits in zip(ORGANISATIONS, _LIMITS, strict=True):
        admin.create_organisation(name, **limits)
        admin.add_credit(name, _CREDIT)
    return [admin.create_key(name)["key"] for name in ORGANISATIONS]


async def _kill_a_worker(gateway: Running, traffic: Traffic, after: float) -> None:
    await asyncio.sleep(after)
    busiest = max(gateway.master.children(), key=psutil.Process.num_fds)
    traffic.killed_at = time.monotonic()
    busiest.kill()


async def _watch_memory(gateway: Running, seconds: float) -> list[float]:
    samples = []
    for _ in range(int(seconds)):
        await asyncio.sleep(1)
        samples.append(gateway.memory_mib())
    return samples


async def _let_slots_return(accounts: Accounts) -> None:
    """A dead worker's come back once its lease has run out. Whether they did is for the checks to say."""
    deadline = time.monotonic() + LEASE / 1000 + 10
    while time.monotonic() < deadline and any(each["in_flight"] for each in accounts.reports.organisations()):
        await asyncio.sleep(0.25)
    await asyncio.sleep(1)  # for the gateway to notice that the clients' idle connections are closed
