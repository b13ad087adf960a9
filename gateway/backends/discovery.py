"""Asks back ends for their models and windows, in the background."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from gateway import jsontext
from gateway.backends.call import Unreachable, fetch
from gateway.backends.endpoint import Site
from gateway.concurrency import in_background, new_event
from gateway.errors import BackendComplaint, GatewayError

_TIMEOUT = 10  # seconds

log = logging.getLogger("gateway")


def list_models(site: Site) -> dict[str, int | None]:
    try:
        page = jsontext.decode(fetch(site.endpoints[0], site.models_url, None, _TIMEOUT), jsontext.ANY)
    except jsontext.BadJson:
        page = None
    models = page.get("data") if isinstance(page, dict) else page
    if not isinstance(models, list):
        raise GatewayError("its /models is not a list of models")
    listed = (model for model in models if isinstance(model, dict) and isinstance(model.get("id"), str))
    return {model["id"]: _window(model) for model in listed if model["id"].isprintable()}


def _window(model: dict[str, Any]) -> int | None:
    meta = model.get("meta")
    told = [
        model.get(name)
        for name in ("max_model_len", "context_length", "max_context_length", "context_window")
    ]
    told.append(meta.get("n_ctx") if isinstance(meta, dict) else None)
    return next((window for window in told if isinstance(window, int) and window > 0), None)


class Discovery:
    def __init__(self, sites: Sequence[Site], on_change: Callable[[], None]) -> None:
        self._sites, self._on_change = sites, on_change
        self._asked_at = float("-inf")
        self._running: dict[Site, Any] = {}
        self._problems: dict[Site, str] = {}
        self._lock = threading.Lock()

    def refresh(self, older_than: float) -> None:
        if time.monotonic() - self._asked_at < older_than:
            return
        with self._lock:
            self._asked_at = time.monotonic()
            idle = [site for site in self._sites if site not in self._running]
            self._running |= {site: new_event() for site in idle}
        for site in idle:
            in_background(lambda site=site: self._ask(site))  # type: ignore[misc]

    def wait(self, seconds: float, until: Callable[[], object] = bool) -> None:
        """Wait for the back ends that are being asked, or only `until` something is true."""
        deadline = time.monotonic() + seconds
        while (running := list(self._running.values())) and not until() and time.monotonic() < deadline:
            running[0].wait(0.05)

    def _ask(self, site: Site) -> None:
        try:
            site.listing = list_models(site)
            self._problems.pop(site, None)
            site.answered()
            self._on_change()
        except Unreachable as error:
            site.unreachable(error.since, rest=False)
            self._report(site, f"it is unreachable ({error.cause})")
        except BackendComplaint as complaint:
            self._report(site, f"it answered HTTP {complaint.status}")
        except GatewayError as error:
            self._report(site, error.message)
        finally:
            self._running.pop(site).set()

    def _report(self, site: Site, problem: str) -> None:
        if self._problems.get(site) != problem:
            log.warning("Cannot list the models of the back end %s: %s", site.backend.name, problem)
        self._problems[site] = problem
