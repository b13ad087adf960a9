"""Readies a worker. The first one also checks the database and greets the operator."""

import contextlib
import gc
import logging
import os
import sys
from typing import Any

from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.directory import DEFAULT_ORGANISATION
from gateway.errors import SettingsError
from gateway.relay import telemetry
from gateway.server import master
from gateway.server.welcome import welcome
from gateway.web.state import AppState

_STDOUT = 1


def start_worker(worker: Any) -> None:
    _set_up_logging(worker.gateways)
    for gateway in worker.gateways:
        # A worker that replaces a dead one must start even while the database is down.
        if not master.has_started():
            open_database(gateway)
            address, scheme = worker.sockets[0].getsockname(), "https" if worker.cfg.is_ssl else "http"
            print(welcome(gateway.settings, gateway.accounts, address, scheme), file=sys.stderr, flush=True)
        _ = gateway.accounts.meter  # starts the heartbeat, and with it the search for models
    master.announce_worker()
    gc.freeze()  # the collector need not scan modules and settings again
    gc.set_threshold(20_000)  # reference counting frees nearly all of a request's objects


def open_database(gateway: AppState) -> None:
    try:
        gateway.accounts.directory.ensure_organisation(DEFAULT_ORGANISATION)  # also migrates
    except DatabaseUnavailable as error:
        raise SettingsError(f"DATABASE_URL: cannot use the database: {error.reason}") from None


def _set_up_logging(gateways: list[AppState]) -> None:
    """Only as far as the app has not chosen handlers of its own."""
    if not telemetry.log.hasHandlers():
        for gateway in gateways:
            gateway.telemetry.write_line = _print_line
    if not (logger := logging.getLogger("gateway")).hasHandlers():
        logger.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger.setLevel(logging.INFO)
        telemetry.log.propagate = False  # or its own handlers' lines would come twice


def _print_line(line: str) -> None:
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not fail the request
        os.write(_STDOUT, f"{line}\n".encode())
