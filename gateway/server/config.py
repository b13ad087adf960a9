"""gunicorn's settings, for `gunicorn wsgi:app` and `gateway serve` alike."""

import math
import sys
from typing import Any

from gateway.config import load_settings
from gateway.config.settings import authority
from gateway.errors import SettingsError
from gateway.server import master
from gateway.server.worker import WINDING_UP

try:
    _settings = load_settings()
except SettingsError as error:
    sys.exit(master.refusal(error))

bind = authority(_settings.host, _settings.port)
workers = _settings.workers
worker_class = "gateway.server.worker.Worker"
worker_connections = 10_000
backlog = 4096
keepalive = 95  # longer than Heroku's router and nginx keep an idle connection, so that they close it
timeout = 60  # of the worker's heartbeat, not of a request
graceful_timeout = math.ceil(_settings.shutdown_grace) + WINDING_UP
control_socket_disable = True
loglevel = "warning"

on_starting = master.prepare


def pre_fork(arbiter: Any, worker: Any) -> None:
    master.wait_for_first_worker(arbiter)


def post_fork(arbiter: Any, worker: Any) -> None:
    master.obey_early_signals(arbiter)


def post_worker_init(worker: Any) -> None:
    from gateway.server.start import start_worker  # not in the master, where gevent has not patched

    start_worker(worker)
