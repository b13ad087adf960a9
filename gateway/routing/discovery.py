"""Asks back ends for their models and windows, in the background."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from gateway.apis.base import Listing
from gateway.concurrency import in_background, new_event
from gateway.errors import BackendErrorResponse, GatewayError, Unreachable
from gateway.routing.upstream import Upstream

_TIMEOUT = 10  # seconds

log = logging.getLogger("gateway")


def list_models(upstream: Upstream) -> Listing:
    """A key that the back end refuses must not hide the list, so the next is tried."""
    *others, last = upstream.endpoints
    for endpoint in others:
        with contextlib.suppress(BackendErrorResponse):
            return upstream.api.list_models(endpoint.fetcher(_TIMEOUT))
    return upstream.api.list_models(last.fetcher(_TIMEOUT))


class Discovery:
    def __init__(self, upstreams: Sequence[Upstream], on_change: Callable[[], None]) -> None:
        self._upstreams, self._on_change = upstreams, on_change
        self._asked_at = float("-inf")
        self._running: dict[Upstream, Any] = {}
        self._problems: dict[Upstream, str] = {}
        self._lock = threading.Lock()

    def refresh(self, older_than: float) -> None:
        if time.monotonic() - self._asked_at < older_than:
            return
        with self._lock:
            self._asked_at = time.monotonic()
            idle = [upstream for upstream in self._upstreams if upstream not in self._running]
            self._running |= {upstream: new_event() for upstream in idle}
        for upstream in idle:
            in_background(lambda upstream=upstream: self._ask(upstream))  # type: ignore[misc]

    def wait(self, seconds: float, until: Callable[[], object] = bool) -> None:
        """Wait for the back ends that are being asked, or only `until` something is true."""
        deadline = time.monotonic() + seconds
        while (running := list(self._running.values())) and not until() and time.monotonic() < deadline:
            running[0].wait(0.05)

    def _ask(self, upstream: Upstream) -> None:
        try:
            upstream.listing = list_models(upstream)
            self._problems.pop(upstream, None)
            upstream.answered()
            self._on_change()
        except Unreachable as error:
            upstream.unreachable(error.since, cool_down=False)
            self._report(upstream, f"it is unreachable ({error.cause})")
        except BackendErrorResponse as response:
            self._report(upstream, f"it answered HTTP {response.status}")
        except GatewayError as error:
            self._report(upstream, error.message)
        finally:
            self._running.pop(upstream).set()

    def _report(self, upstream: Upstream, problem: str) -> None:
        if self._problems.get(upstream) != problem:
            log.warning("Cannot list the models of the back end %s: %s", upstream.backend.name, problem)
        self._problems[upstream] = problem
