"""Readies a worker. The first one also checks the database and greets the operator."""

import gc
import logging
import sys
from typing import Any

from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.directory import DEFAULT_ORGANISATION
from gateway.errors import SettingsError
from gateway.server import master
from gateway.server.welcome import welcome
from gateway.web.state import AppState


def start_worker(worker: Any) -> None:
    _set_up_logging()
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


def _set_up_logging() -> None:
    # No format shows these, so records need not collect them.
    logging.logThreads = logging.logMultiprocessing = False
    for name, stream, format in (
        ("gateway", sys.stderr, "%(asctime)s %(levelname)s %(message)s"),
        ("gateway.requests", sys.stdout, "%(message)s"),
    ):
        handler = logging.StreamHandler(stream)
        handler.setFormatter(logging.Formatter(format))
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
