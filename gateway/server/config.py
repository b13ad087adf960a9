"""gunicorn's settings, for `gunicorn wsgi:app` and `gateway serve` alike."""

import sys
from typing import Any

from gateway.config import load_settings
from gateway.errors import SettingsError

try:
    _settings = load_settings()
except SettingsError as error:
    sys.exit(f"The gateway cannot start.\n{error}")

bind = (
    f"[{_settings.host}]:{_settings.port}" if ":" in _settings.host else f"{_settings.host}:{_settings.port}"
)
workers = _settings.workers
worker_class = "gateway.server.worker.Worker"
worker_connections = 10_000
backlog = 4096
keepalive = 95  # longer than Heroku's router and nginx keep an idle connection, so that they close it
timeout = 60  # of the worker's heartbeat, not of a request
graceful_timeout = int(_settings.shutdown_grace) + 4
control_socket_disable = True
loglevel = "warning"


def post_worker_init(worker: Any) -> None:
    from gateway.server.start import start_worker

    start_worker(worker)
