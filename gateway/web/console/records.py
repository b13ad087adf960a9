"""Recent requests, and one request by its generation id."""

from flask import Response, request
from marshmallow import fields

from gateway.accounts.reports import Scope
from gateway.apis.validation import load
from gateway.errors import NotFound
from gateway.web.console.forms import Filters, line
from gateway.web.console.pages import Pages

_PAGE = 50


class RecordsQuery(Filters):
    id = line()
    before = line()
    failed = fields.Boolean(load_default=False)


def add_pages(pages: Pages) -> None:
    reports = pages.accounts.reports

    @pages.add("/requests")
    def records(session: str) -> Response:
        query = load(RecordsQuery(), request.args.to_dict())
        try:
            if query["id"]:
                return one_record(session, query["id"])
            scope = Scope(query["organisation"], model=query["model"])
            found, older = reports.page_of_records(scope, _PAGE, query["before"], only_failed=query["failed"])
        except NotFound as error:
            return pages.render("records.html", session, 404, query=query, problem=error.message)
        return pages.render("records.html", session, query=query, problem=None, records=found, older=older)

    def one_record(session: str, id: str) -> Response:
        if record := reports.record(id):
            return pages.render("record.html", session, record=record)
        raise NotFound(
            "No record has that generation id. A request leaves one when it ends, if it reached a back end; "
            "the others are only in the log."
        )
