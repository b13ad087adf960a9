"""Readies a worker. The first one also tells the operator how to make a request."""

import gc
import json
import logging
import shlex
import sys
from typing import Any

from gateway.accounts.database import DatabaseAway
from gateway.accounts.directory import DEFAULT_ORGANISATION
from gateway.errors import SettingsError
from gateway.relay.services import Services


def start_worker(worker: Any) -> None:
    _set_up_logging()
    for gateway in worker.gateways:
        services: Services = gateway.services
        try:
            services.accounts.database.upgrade()
            if worker.age == 1:
                print(_welcome(services), file=sys.stderr, flush=True)
        except DatabaseAway as away:
            # A worker that replaces a dead one must outlast an outage, or gunicorn would stop them all.
            if worker.age <= worker.cfg.workers:
                raise SettingsError(f"DATABASE_URL: cannot use the database: {away.reason}") from None
        _ = services.accounts.bookkeeper  # starts the heartbeat, and with it the search for models
    gc.freeze()  # what is loaded by now stays, and need never be looked at again


def _set_up_logging() -> None:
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


def _welcome(services: Services) -> str:
    settings = services.settings
    lines = [f"messages-gateway is serving at {settings.url}"]
    for name, backend in settings.backends.items():
        state = "disabled" if not backend.enabled else "masked" if backend.mask else "not masked"
        lines.append(f"  back end {name} ({backend.profile.kind}): {state}")
    if settings.admin_secret:
        lines.append(f"  console: {settings.url}/admin")

    if settings.api_key:
        key = "$GATEWAY_API_KEY"
    elif key := services.accounts.directory.create_first_key() or "":
        lines += ["", f"Your first API key, shown only this once: {key}"]
    else:
        lines += ["", "Keys are shown only once; the command below makes a new one."]
        key = f"$({shlex.quote(sys.executable)} -m gateway keys create {DEFAULT_ORGANISATION})"
    body = json.dumps({"max_tokens": 100, "messages": [{"role": "user", "content": "Say hello."}]})
    return "\n".join(
        [*lines, "", f"  curl {settings.url}/v1/messages -H \"x-api-key: {key}\" -d '{body}'", ""]
    )
