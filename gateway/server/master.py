"""How gunicorn's master starts its workers, so that a start that fails says why, once."""

import errno
import logging
import mmap
import os
import signal
import socket
import sys
import time
from typing import Any

# Whatever made a worker fail at the start, it has said so itself.
_AFTER_A_FAILED_START = ("exited with code 3.", "Shutting down: Master", "Reason: Worker failed to boot.")
_STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}

_a_worker_is_up = mmap.mmap(-1, 1)  # one byte that the master shares with its workers


def refusal(reason: object) -> str:
    return f"The gateway cannot start.\n{reason}"


def prepare(arbiter: Any) -> None:
    logging.getLogger("gunicorn.error").addFilter(
        lambda record: not record.getMessage().endswith(_AFTER_A_FAILED_START)
    )
    inherits_sockets = arbiter.master_pid or "LISTEN_FDS" in os.environ
    if not (inherits_sockets or arbiter.cfg.reuse_port):
        for address in arbiter.cfg.address:
            if isinstance(address, tuple):
                _check_address(*address)


def wait_for_first_worker(arbiter: Any) -> None:
    """It starts alone, so that only it meets a wrong setting, a migration or an empty list of keys."""
    while arbiter.WORKERS and not _a_worker_is_up[0] and arbiter.SIG_QUEUE.empty():
        time.sleep(0.02)
        arbiter.murder_workers()
        arbiter.reap_workers()  # ends the master if the worker could not start


def obey_early_signals(arbiter: Any) -> None:
    """A new worker has the master's handlers until it sets its own, and a stop would be lost on them."""
    for stop in _STOPS:
        signal.signal(stop, lambda *_: os._exit(0))
    if _STOPS.intersection(arbiter.wait_for_signals(timeout=0)):
        sys.exit(0)


def is_first_worker() -> bool:
    return not _a_worker_is_up[0]


def admit_other_workers() -> None:
    _a_worker_is_up[0] = 1


def _check_address(host: str, port: int) -> None:
    """gunicorn would try for five seconds, and print eleven errors."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            setting = "PORT" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "GATEWAY_HOST"
            sys.exit(refusal(f"{setting}: cannot listen on {host}, port {port}: {error.strerror}."))
