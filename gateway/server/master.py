"""How gunicorn's master starts its workers, so that a start that fails says why, once."""

import errno
import fcntl
import logging
import mmap
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
from typing import Any

from gateway.errors import SettingsError

# gunicorn's lines after a failed start, which add nothing to the worker's own explanation.
_AFTER_A_FAILED_START = ("with code 3", "with code 3.", "Shutting down: Master", "Worker failed to boot.")
_STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}
_STOP_SECONDS = 5  # ample for the master to stop us after another worker has failed

# The first workers are generation 1, and each reload starts the next. A worker inherits its number.
_generation = 1
# Memory that the master shares with its workers.
_shared = memoryview(mmap.mmap(-1, 16)).cast("Q")
_NEWEST_SERVING, _START_ATTEMPTED = 0, 1
_start_lock = tempfile.TemporaryFile()  # noqa: SIM115 (open for the life of the server)


def refusal(reason: object) -> str:
    return f"The gateway cannot start.\n{reason}"


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, SettingsError) else "".join(traceback.format_exception(error))


def prepare(arbiter: Any) -> None:
    logging.getLogger("gunicorn.error").addFilter(
        lambda record: not record.getMessage().endswith(_AFTER_A_FAILED_START)
    )
    os.register_at_fork(after_in_parent=_allow_stops)
    inherits_sockets = "GUNICORN_PID" in os.environ or "LISTEN_FDS" in os.environ
    if not (inherits_sockets or arbiter.cfg.reuse_port):
        for address in arbiter.cfg.address:
            if isinstance(address, tuple):
                _check_address(*address)


def hold_stops() -> None:
    """Before a fork: the new worker has the master's handlers at first, and they would swallow a stop."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)


def obey_stops() -> None:
    for stop in _STOPS:
        signal.signal(stop, lambda *_: os._exit(0))
    _allow_stops()


def wait_for_first_worker() -> None:
    """One starts alone, so that only it meets a wrong setting, a migration or an empty list of keys."""
    fcntl.lockf(_start_lock, fcntl.LOCK_EX)
    if has_started():
        fcntl.lockf(_start_lock, fcntl.LOCK_UN)
    elif _shared[_START_ATTEMPTED]:
        time.sleep(_STOP_SECONDS)
    _shared[_START_ATTEMPTED] = True


def announce_worker() -> None:
    """Let the waiting workers start, and those of earlier generations retire."""
    _shared[_NEWEST_SERVING] = max(_shared[_NEWEST_SERVING], _generation)
    fcntl.lockf(_start_lock, fcntl.LOCK_UN)


def start_generation() -> None:
    global _generation
    _generation += 1


def has_started() -> bool:
    return _shared[_NEWEST_SERVING] > 0


def is_replaced() -> bool:
    return _shared[_NEWEST_SERVING] > _generation


def _allow_stops() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)


def _check_address(host: str, port: int) -> None:
    """gunicorn would try for five seconds, and print eleven errors."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            setting = "PORT" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "GATEWAY_HOST"
            sys.exit(refusal(f"{setting}: cannot listen on {host}, port {port}: {error.strerror}."))
