"""Readies a worker. The first one also checks the database and greets the operator."""

import gc
import logging
import sys
from typing import Any

from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.directory import DEFAULT_ORGANISATION
from gateway.errors import SettingsError
from gateway.relay.services import Services
from gateway.server import master
from gateway.server.welcome import welcome


def start_worker(worker: Any) -> None:
    _set_up_logging()
    for gateway in worker.gateways:
        # Only the first: one that replaces a dead worker must outlast an outage, or gunicorn stops them all.
        if master.is_first_worker():
            _open_for_business(gateway.services, worker)
        _ = gateway.services.accounts.meter  # starts the heartbeat, and with it the search for models
    master.admit_other_workers()
    gc.freeze()  # what is loaded by now stays, and need never be looked at again
    gc.set_threshold(20_000)  # a request's objects are freed by their counts; few need the collector


def _open_for_business(services: Services, worker: Any) -> None:
    try:
        services.accounts.directory.ensure_organisation(DEFAULT_ORGANISATION)  # migrates, as any first use
        lines = welcome(services, worker.sockets[0].getsockname(), "https" if worker.cfg.is_ssl else "http")
    except DatabaseUnavailable as away:
        raise SettingsError(f"DATABASE_URL: cannot use the database: {away.reason}") from None
    print(lines, file=sys.stderr, flush=True)


def _set_up_logging() -> None:
    # No line shows these, and the logging manual's way to spare each record the work.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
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
