"""Addresses within the console."""

from typing import Any

from flask import Response, request, url_for


def link(page: str, /, **query: Any) -> str:
    """A page's address within this request's gateway. Empty values are left out."""
    return url_for(f".console_{page}", **{name: value for name, value in query.items() if value})


def here(**changes: Any) -> str:
    """This page's address with some of its query changed, and without what belongs to one visit."""
    # url_for takes `endpoint` and names with an underscore as its own options.
    query = {name: value for name, value in request.args.items() if name.isalpha() and name != "endpoint"}
    page = str(request.endpoint).rpartition(".console_")[2]
    return link(page, **query | {"done": None, "draft": None} | changes)


def redirect(address: str) -> Response:
    return Response(status=303, headers={"Location": address})
