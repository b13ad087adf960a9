"""Recent requests, and one request by its generation id."""

import re

from flask import Response
from marshmallow import fields

from gateway.accounts import clock
from gateway.accounts.reports import Scope
from gateway.errors import InvalidRequest, NotFound
from gateway.web.console.pages import Console
from gateway.web.console.queries import FilteredQuery, filters_of, text

_PAGE = 50
# Wherever it stands in what was pasted: a reply's id, a header, a line of a log.
_GENERATION_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{28}(?![0-9a-f])")


class RecordsQuery(FilteredQuery):
    id = fields.String(load_default=None)
    before = text()
    failed = fields.Boolean(load_default=False)


def add_pages(console: Console) -> None:
    reports = console.reports

    @console.page("/requests")
    def records(operator: str) -> Response:
        query = RecordsQuery().read()
        try:
            if query["id"]:
                return one_request(operator, query["id"])
            scope = console.admin.scope(**filters_of(query))
            found, older = reports.page_of_records(scope, _PAGE, query["before"], only_failed=query["failed"])
        except (InvalidRequest, NotFound) as error:
            return console.render("records.html", operator, error.status, query=query, problem=error.message)
        return console.render("records.html", operator, query=query, problem=None, records=found, older=older)

    def one_request(operator: str, pasted: str) -> Response:
        match = _GENERATION_ID.search(pasted.lower())
        if not match or (moment := clock.moment_of(match[0])) > clock.now() + clock.DAY:
            raise NotFound(
                "That is not a generation id. One has 28 digits and letters from a to f, and is in every "
                "reply's request-id header."
            )
        if record := reports.record(match[0]):
            return console.render("record.html", operator, record=record)
        # Refusals are only counted, by the hour. One that had queued may be counted in the next hour.
        hour = moment - moment % clock.HOUR
        until = ((moment + clock.MINUTE) // clock.HOUR + 1) * clock.HOUR
        first, last = clock.iso(moment), clock.iso(moment + clock.MINUTE)
        outages = [
            outage
            for outage in console.accounts.outages.history()
            if outage["started_at"] <= last and (outage["ended_at"] or last) >= first
        ]
        return console.render(
            "no_record.html",
            operator,
            id=match[0],
            started_at=first,
            outages=outages,
            hours=(clock.iso(hour), clock.iso(until)),
            refusals=reports.refusals(Scope(since=hour, until=until)),
            retention_days=console.settings.retention_days,
        )
