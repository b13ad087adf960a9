"""Who spent what: sums by organisation, key, model, user, session or day, as a page and as CSV."""

import datetime
from collections.abc import Mapping
from typing import Any

from flask import Response
from marshmallow import fields, validate

from gateway import csvtext
from gateway.accounts import clock
from gateway.accounts.reports import Scope
from gateway.accounts.sums import sum_fields
from gateway.accounts.views import View
from gateway.concurrency import compute
from gateway.errors import InvalidRequest, NotFound
from gateway.web.console.pages import Console
from gateway.web.console.queries import PERIODS, FilteredQuery, filters_of, one_of

_PAGE, _MOST_CSV_ROWS = 50, 100_000
# Two organisations may each have a user named alice.
_GROUPS = {
    "organisation": ["organisation"],
    "key": ["organisation", "key"],
    "model": ["model"],
    "user": ["organisation", "user"],
    "session": ["organisation", "user", "session"],
    "day": ["day"],
}
_PERIOD_TITLES = {
    "month": "This month",
    "last-month": "Last month",
    **{name: period.title for name, period in PERIODS.items()},
    "all": "All time",
}


def _day() -> fields.Date:
    years = validate.Range(datetime.date(2000, 1, 1), datetime.date(2999, 1, 1), error="Check the year.")
    return fields.Date(load_default=None, validate=years)


class SpendingQuery(FilteredQuery):
    by = one_of(*_GROUPS)
    sort = one_of("cost", "requests", "name")
    period = one_of(*_PERIOD_TITLES)
    first = _day()  # this and the next are included, and take the place of the period
    last = _day()


def add_pages(console: Console) -> None:
    @console.page("/spending")
    def spending(operator: str) -> Response:
        query = SpendingQuery().read()
        page: View = {"query": query, "groups": _GROUPS, "periods": _PERIOD_TITLES}
        try:
            scope = scope_of(query)
        except (InvalidRequest, NotFound) as error:
            return console.render("spending.html", operator, error.status, problem=error.message, **page)
        found = sums(scope, query, _PAGE + 1, (query["page"] - 1) * _PAGE)
        return console.render(
            "spending.html",
            operator,
            problem=None,
            rows=found[:_PAGE],
            has_more=len(found) > _PAGE,
            total=console.reports.sums(scope)[0],
            **page,
        )

    @console.page("/spending.csv")
    def spending_csv(_: str) -> Response:
        query = SpendingQuery().read()
        rows = sums(scope_of(query), query, _MOST_CSV_ROWS + 1)
        if len(rows) > _MOST_CSV_ROWS:
            raise InvalidRequest(
                f"That is more than {_MOST_CSV_ROWS:,} rows. Choose a shorter period or a filter, "
                "or use `gateway usage report --csv`."
            )
        names = sum_fields(_GROUPS[query["by"]])
        attachment = {"Content-Disposition": f'attachment; filename="spending-by-{query["by"]}.csv"'}
        return Response(compute(lambda: _csv(rows, names)), headers=attachment, mimetype="text/csv")

    def scope_of(query: Mapping[str, Any]) -> Scope:
        return console.admin.scope(**filters_of(query), **_times(query))

    def sums(scope: Scope, query: Mapping[str, Any], limit: int, offset: int = 0) -> list[View]:
        sort = None if query["sort"] == "name" else query["sort"]
        return console.reports.sums(scope, _GROUPS[query["by"]], sort=sort, limit=limit, offset=offset)


def _times(query: Mapping[str, Any]) -> dict[str, Any]:
    first, last, day = query["first"], query["last"], datetime.timedelta(days=1)
    if first and last and first > last:
        raise InvalidRequest("The first day is after the last day.")
    if first or last:
        return {"since": first, "until": last and last + day}
    month = datetime.date.fromisoformat(f"{clock.month_of(clock.now())}-01")
    match query["period"]:
        case "month":
            return {"since": month}
        case "last-month":
            return {"since": (month - day).replace(day=1), "until": month}
        case "all":
            return {}
    return {"since": PERIODS[query["period"]].since()}


def _csv(rows: list[View], names: list[str]) -> str:
    pages = [{name: [row[name] for row in rows] for name in names}] if rows else []
    return "".join(csvtext.from_pages(pages, names))
