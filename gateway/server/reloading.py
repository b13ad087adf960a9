"""SIGHUP, in gunicorn's master.

Workers run on the master's copy of the TOML file. A changed file replaces that copy only after a trial
process has started the app with it.

gunicorn has no setting that lets old workers finish, so this is the one file that changes the master's list
of workers; tests/deploy/test_gunicorn.py says what it relies on.
"""

import contextlib
import math
import os
import signal
import sys
from typing import Any

from gateway.config.sources import pinned_files, read_config_file
from gateway.errors import SettingsError
from gateway.server import master

_TRIAL_SECONDS = 30
_PASSED = "passed"
_RETIRING = math.inf  # as a worker's `age`, its serial number: gunicorn stops and awaits only the lowest


def reload(arbiter: Any) -> None:
    """gunicorn starts new workers after this. The old ones serve until one of those is ready."""
    if _file_works(arbiter, adopt=True):
        print("The settings are reloaded.", file=sys.stderr, flush=True)
    master.start_generation()
    for worker in list(arbiter.WORKERS.values()):
        worker.age = _RETIRING
    _count_workers(arbiter)


def after_worker_exit(arbiter: Any, worker: Any) -> None:
    if worker.age == _RETIRING:
        _count_workers(arbiter)
    # A dead worker's replacement will not run on what the file now says, and the operator should know.
    elif arbiter.LISTENERS and _file_has_changed() and _file_works(arbiter, adopt=False):
        arbiter.log.warning("The settings file has changed. Send SIGHUP to use it.")


def _count_workers(arbiter: Any) -> None:
    """Retiring workers are extra, or gunicorn would stop some workers and not replace others."""
    retiring = sum(worker.age == _RETIRING for worker in list(arbiter.WORKERS.values()))
    arbiter.num_workers = arbiter.cfg.workers + retiring


def _file_has_changed() -> bool:
    with contextlib.suppress(SettingsError):
        return read_config_file() != pinned_files
    return True


def _file_works(arbiter: Any, adopt: bool) -> bool:
    try:
        files = read_config_file()
        _try_starting(arbiter, files)
    except SettingsError as error:
        arbiter.log.error("The new settings cannot be used, so the running ones stay.\n%s", error)
        return False
    if adopt:
        pinned_files.update(files)
    return True


def _try_starting(arbiter: Any, files: dict[Any, Any]) -> None:
    """In a child, because the master must not import the app: gevent has not patched it."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            master.obey_stops()
            signal.alarm(_TRIAL_SECONDS)
            pinned_files.update(files)
            os.write(writing, _start_app(arbiter).encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, encoding="utf-8") as pipe:
        if (outcome := pipe.read()) != _PASSED:
            raise SettingsError(outcome or f"The app did not start within {_TRIAL_SECONDS} s.")


def _start_app(arbiter: Any) -> str:
    try:
        arbiter.app.wsgi()
        from gateway.extension import mounted
        from gateway.server.start import open_database

        for gateway in list(mounted):
            open_database(gateway)
    except Exception as error:
        return master.describe(error)
    return _PASSED
