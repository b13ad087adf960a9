"""gunicorn's settings, for `gunicorn wsgi:app` and `gateway serve` alike."""

import math
import signal
import sys
from typing import Any

from gateway.config import load_settings
from gateway.config.settings import authority
from gateway.config.sources import pinned_files, read_config_file
from gateway.errors import SettingsError
from gateway.server import master, reloading
from gateway.server.worker import WINDING_UP

try:
    pinned_files.update(read_config_file())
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
on_reload = reloading.reload
child_exit = reloading.after_worker_exit


def pre_fork(arbiter: Any, worker: Any) -> None:
    master.hold_stops()


def post_fork(arbiter: Any, worker: Any) -> None:
    master.obey_stops()
    master.wait_for_first_worker()


def post_worker_init(worker: Any) -> None:
    from gateway.server.start import start_worker  # not in the master, where gevent has not patched

    start_worker(worker)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # one that is sent to the whole group is for the master
