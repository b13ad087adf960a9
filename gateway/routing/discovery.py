"""Asks back ends for their models and windows, in the background."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from gateway.apis import ollama
from gateway.apis.base import Listing
from gateway.concurrency import in_background, new_event
from gateway.config import kinds
from gateway.errors import BackendErrorResponse, GatewayError, Unreachable
from gateway.routing.upstream import Endpoint, Upstream

_TIMEOUT = 10  # seconds
_BEHIND_A_PROXY_AND_DOWN = (502, 503, 504)

log = logging.getLogger("gateway")


def list_models(upstream: Upstream) -> Listing:
    """A key that the back end refuses must not hide the list, so the next is tried."""
    *others, last = upstream.endpoints
    for endpoint in others:
        with contextlib.suppress(BackendErrorResponse):
            return upstream.api.list_models(endpoint.fetcher(_TIMEOUT))
    return upstream.api.list_models(last.fetcher(_TIMEOUT))


def learn(upstream: Upstream) -> None:
    """Ask for the back end's models, and tell its kind by them."""
    try:
        listing = list_models(upstream)
    except (BackendErrorResponse, GatewayError) as error:
        is_down = isinstance(error, BackendErrorResponse) and error.status in _BEHIND_A_PROXY_AND_DOWN
        if not (upstream.is_recognised or is_down or isinstance(error, Unreachable)):
            upstream.recognise(kinds.by_list(upstream.backend.url, ()))
        raise
    kind = kinds.by_list(upstream.backend.url, listing.owners)
    # Ollama names as the owner whoever published a model, but each of its ids has a tag.
    may_be_ollama = kind == "ollama" or (not kind and all(":" in id for id in listing))
    if may_be_ollama or upstream.backend.profile.truncates_silently:
        with contextlib.suppress(GatewayError):
            if read_windows(upstream.endpoints[0]) and may_be_ollama:
                kind = "ollama"
    upstream.listing = listing
    upstream.recognise(kind)


def recognise(upstream: Upstream) -> None:
    """For a request that cannot go out before its back end's kind is known."""
    try:
        learn(upstream)
    except Unreachable:
        raise
    except (BackendErrorResponse, GatewayError):
        return  # it may answer requests all the same


def read_windows(endpoint: Endpoint) -> bool:
    """Returns whether the back end tells them as Ollama does. A model that is unloaded keeps its last."""
    windows = ollama.loaded_windows(endpoint.fetcher(_TIMEOUT))
    endpoint.upstream.loaded_windows |= windows or {}
    return windows is not None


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
            learn(upstream)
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
