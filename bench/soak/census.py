"""gunicorn's settings for the soak: the shipped ones, and workers that count what they hold when asked."""

import gc
import json
import os
import signal
from pathlib import Path
from typing import Any

import gevent
from greenlet import greenlet

from gateway.concurrency.watch import _PooledGreenlet
from gateway.server import config as shipped
from gateway.server.config import *  # noqa: F403


def post_worker_init(worker: Any) -> None:  # type: ignore[no-redef]
    shipped.post_worker_init(worker)
    # By default this signal is ignored, so it cannot harm a worker that is still starting.
    gevent.signal_handler(signal.SIGURG, _write_census, worker)


def _write_census(worker: Any) -> None:
    (gateway,) = worker.gateways
    holding = gateway.intake.slots.holders()

    gc.unfreeze()  # or what the worker froze at its start would not be listed
    hub = gevent.get_hub()  # the greenlets of thread pools have other parents
    greenlets = sum(
        issubclass(type(each), greenlet) and bool(each) and each.parent is hub for each in gc.get_objects()
    )
    greenlets -= len(_PooledGreenlet._idle)  # a bounded pool; a helper that is stuck in a call is not in it

    draft = Path(os.environ["SOAK_FOLDER"], f"{os.getpid()}.draft")
    draft.write_text(json.dumps({"greenlets": greenlets, "holding_slots": holding}))
    draft.rename(draft.with_suffix(".census"))
