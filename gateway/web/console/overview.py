"""The first page: the back ends' health, and usage over a period."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flask import Response, request
from marshmallow import fields, validate

from gateway.accounts import clock
from gateway.accounts.reports import Scope, Sums, Timeline, worst_state
from gateway.apis.validation import load
from gateway.concurrency import compute
from gateway.web.console import charts
from gateway.web.console.forms import Filters
from gateway.web.console.pages import Pages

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
        timelines = reports.timelines(scope, query["by"], starts.step, _LISTED)
        usage = compute(lambda: _usage(timelines, starts))
        return pages.render(
            "overview.html", session, query=query, periods=PERIODS, backends=_backends(pages), **usage
        )


def _usage(timelines: Mapping[str | None, Timeline], starts: range) -> dict[str, Any]:
    def steps(*names: str | None) -> list[Sums]:
        return [charts.total(timelines[name].get(start, Sums()) for name in names) for start in starts]

    totals = {name: charts.total(timeline.values()) for name, timeline in timelines.items()}
    ranked = sorted(filter(None, totals), key=lambda name: (-totals[name].requests, name))
    series = [charts.Series(name, f"series-{at}", steps(name)) for at, name in enumerate(ranked[:_CHARTED])]
    if others := totals.keys() - ranked[:_CHARTED]:
        series.append(charts.Series("All others", "series-rest", steps(*others)))
    return {
        "series": series,
        "charts": [charts.draw(measure, series, starts) for measure in charts.MEASURES],
        "time_axis": charts.time_axis(starts),
        "busiest": {name: totals[name] for name in ranked},
        "total": charts.total(totals.values()),
        "is_cut_short": None in totals,
    }


def _backends(pages: Pages) -> list[dict[str, Any]]:
    _ = pages.accounts.meter  # in a host app, nothing else may have started the health checks yet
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
