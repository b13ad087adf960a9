"""The back ends' health, and their outages."""

from collections import Counter

from flask import Response

from gateway.accounts.reports import worst_state
from gateway.accounts.views import View
from gateway.web.console.pages import Console


def add_pages(console: Console) -> None:
    @console.page("/backends")
    def backends(operator: str) -> Response:
        outages = console.accounts.outages.history()
        return console.render("backends.html", operator, backends=health(console), outages=outages)


def health(console: Console) -> list[View]:
    """From the database, so that every worker shows the same."""
    _ = console.accounts.meter  # in a host app, nothing else may have started the health checks yet
    seen, views = console.reports.backend_health(), []
    for name, backend in console.settings.backends.items():
        outage = next(iter(console.accounts.outages.history(name, 1)), None)
        state = _state(seen[name], outage) if backend.enabled else "disabled"
        views.append({"name": name, "backend": backend, "state": state, "seen": seen[name], "outage": outage})
    return views


def _state(seen: Counter[str], last_outage: View | None) -> str:
    state = worst_state(seen)
    if last_outage is None or state == "unreachable":
        return state
    # A worker's own view is as old as its last call, and a back end may list its models and yet fail.
    return "up" if last_outage["ended_at"] else "failing"
