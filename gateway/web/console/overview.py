"""The first page: the back ends' health, and usage and refusals over a period."""

from collections.abc import Mapping
from typing import Any

from flask import Response

from gateway.accounts import clock
from gateway.accounts.reports import Sums, Timeline
from gateway.concurrency import compute
from gateway.web.console import backends, charts
from gateway.web.console.pages import Console
from gateway.web.console.queries import PERIODS, ConsoleQuery, one_of, text

_CHARTED, _LISTED = 5, 50


class OverviewQuery(ConsoleQuery):
    organisation = text()
    model = text()
    period = one_of(*PERIODS)
    by = one_of("organisation", "model")
    sort = one_of("cost", "requests")


def add_pages(console: Console) -> None:
    @console.page("")
    def overview(operator: str) -> Response:
        query = OverviewQuery().read()
        starts = PERIODS[query["period"]].starts()
        scope = console.admin.scope(
            organisation=query["organisation"], model=query["model"], since=clock.iso(starts.start)
        )
        timelines = console.reports.timelines(scope, query["by"], starts.step, _LISTED, query["sort"])
        return console.render(
            "overview.html",
            operator,
            query=query,
            periods=PERIODS,
            backends=backends.health(console),
            refusals=console.reports.refusals(scope),
            **compute(lambda: _usage(timelines, starts, query["sort"])),
        )


def _usage(timelines: Mapping[str | None, Timeline], starts: range, sort: str) -> dict[str, Any]:
    def steps(*names: str | None) -> list[Sums]:
        return [charts.total(timelines[name].get(start, Sums()) for name in names) for start in starts]

    totals = {name: charts.total(timeline.values()) for name, timeline in timelines.items()}
    ranked = sorted(
        filter(None, totals), key=lambda name: (-getattr(totals[name], sort), -totals[name].requests, name)
    )
    series = [charts.Series(name, f"series-{at}", steps(name)) for at, name in enumerate(ranked[:_CHARTED])]
    if others := totals.keys() - ranked[:_CHARTED]:
        series.append(charts.Series("All others", "series-rest", steps(*others)))
    return {
        "series": series,
        "charts": [charts.draw(measure, series, starts) for measure in charts.MEASURES],
        "time_axis": charts.time_axis(starts),
        "rows": [
            {"name": name, "sums": totals[name], "colour": series[min(at, _CHARTED)].colour}
            for at, name in enumerate(ranked)
        ],
        "total": charts.total(totals.values()),
        "is_cut_short": None in totals,
    }
