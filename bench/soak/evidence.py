"""What the checks go by, and how it is taken from the workers and the database."""

import contextlib
import json
import signal
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import psutil

from bench.soak.jobs import Fault
from bench.soak.traffic import Sighting
from gateway.accounts import Accounts
from gateway.accounts.reports import Scope, View
from tests.support.server import eventually


@dataclass
class Holdings:
    """Of one worker, with no request in flight."""

    greenlets: int
    holding_slots: list[str]  # organisations
    kept_connections: int  # to the back end that has most
    other_sockets: int  # neither those, nor to the database


@dataclass
class Account:
    organisation: View
    credit: Decimal  # what the soak paid in
    ledger: list[View]
    records: list[View]


@dataclass
class Evidence:
    seconds: float
    sightings: list[Sighting]
    faults: Counter[Fault]  # as played
    unmasked: list[int]
    at_start: list[Holdings]
    at_end: list[Holdings]
    accounts: list[Account]
    memory_mib: list[float]  # once a second
    log: str


def holdings_of(
    worker: psutil.Process, folder: Path, backend_ports: Collection[int], database_port: int | None
) -> Holdings:
    census = folder / f"{worker.pid}.census"
    census.unlink(missing_ok=True)
    eventually(lambda: census.exists() or worker.send_signal(signal.SIGURG))  # until it has started

    established = (each for each in worker.net_connections() if each.status == psutil.CONN_ESTABLISHED)
    peers = Counter(connection.raddr.port for connection in established)
    kept = [peers[port] for port in backend_ports]
    others = _sockets_of(worker) - sum(kept) - peers[database_port]
    return Holdings(**json.loads(census.read_text()), kept_connections=max(kept), other_sockets=others)


def account_of(accounts: Accounts, organisation: str, credit: Decimal) -> Account:
    reports = accounts.reports
    ledger, records = list(reports.ledger(organisation)), list(reports.records(Scope(organisation)))
    return Account(reports.organisation(organisation), credit, ledger, records)


def _sockets_of(worker: psutil.Process) -> int:
    """By descriptor: a socket that was reset but never closed is no longer listed as a connection."""
    count = 0
    for descriptor in Path(f"/proc/{worker.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += descriptor.readlink().name.startswith("socket:")
    return count
