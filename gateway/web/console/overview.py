"""The first page: the back ends' health, and usage over a period."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flask import Response, request
from marshmallow import fields, validate

from gateway.accounts import clock
from gateway.accounts.reports import Reports, Scope, Sums, worst_state
from gateway.concurrency import compute
from gateway.web.console import charts
from gateway.web.console.forms import Filters
from gateway.web.console.pages import Pages
from gateway.web.schemas import load

_CHARTED, _LISTED = 5, 50


@dataclass(frozen=True, slots=True)
class Period:
    title: str
    step: int
    steps: int

    def starts(self) -> range:
        """Of each step. The last is the one that is running."""
        end = (clock.now() // self.step + 1) * self.step
        return range(end - self.steps * self.step, end, self.step)


PERIODS = {
    "24h": Period("24 hours", clock.HOUR, 24),
    "7d": Period("7 days", 6 * clock.HOUR, 28),
    "30d": Period("30 days", clock.DAY, 30),
    "90d": Period("90 days", clock.DAY, 90),
}


class OverviewQuery(Filters):
    period = fields.String(load_default="24h", validate=validate.OneOf(PERIODS))
    by = fields.String(load_default="organisation", validate=validate.OneOf(["organisation", "model"]))


def add_pages(pages: Pages) -> None:
    reports = pages.accounts.reports

    @pages.add("")
    def overview(session: str) -> Response:
        query = load(OverviewQuery(), request.args.to_dict())
        starts = PERIODS[query["period"]].starts()
        scope = Scope(query["organisation"], model=query["model"], since=starts.start, until=starts.stop)
        busiest = reports.busiest(scope, query["by"], _LISTED)
        series = _series(reports, scope, query["by"], list(busiest)[:_CHARTED], starts)
        return pages.render(
            "overview.html",
            session,
            query=query,
            periods=PERIODS,
            backends=_backends(pages),
            series=series,
            total=charts.total(sums for one in series for sums in one.steps),
            charts=compute(lambda: [charts.draw(measure, series, starts) for measure in charts.MEASURES]),
            time_axis=charts.time_axis(starts),
            busiest=busiest,
            is_cut_short=len(busiest) == _LISTED,
        )


def _series(
    reports: Reports, scope: Scope, by: str, names: Sequence[str], starts: range
) -> list[charts.Series]:
    timelines = reports.timelines(scope, by, names, starts.step) if names else {}
    colours: dict[str | None, str] = {name: f"series-{at}" for at, name in enumerate(names)}
    return [
        charts.Series(name or "All others", colour, [timelines[name].get(start, Sums()) for start in starts])
        for name, colour in (colours | {None: "series-rest"}).items()
        if name in timelines
    ]


def _backends(pages: Pages) -> list[dict[str, Any]]:
    _ = pages.accounts.bookkeeper  # in a host app, nothing else may have started the health checks yet
    health = pages.accounts.reports.backend_health()
    return [
        {
            "name": name,
            "kind": backend.profile.kind,
            "is_masked": backend.mask,
            "state": worst_state(health[name]) if backend.enabled else "disabled",
            "seen": health[name],
        }
        for name, backend in pages.settings.backends.items()
    ]
