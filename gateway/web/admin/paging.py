"""Lists, a page at a time. A page has `data`, and in `next` the address of the page after it."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, urlencode

from flask import request
from marshmallow import Schema, fields, validate

from gateway.config.fields import Whole
from gateway.jsontext import Json


class _Paging(Schema):
    limit = Whole(load_default=100, validate=validate.Range(1, 1000))


class ByOffset(_Paging):
    offset = Whole(load_default=0, validate=validate.Range(0, 10**9))


class BeforeNumber(_Paging):
    before = Whole(validate=validate.Range(0, 10**18))


class BeforeId(_Paging):
    before = fields.String(validate=validate.Regexp(r"[0-9a-f]{1,64}\Z", error="Not a generation id."))


def page(list_rows: Callable[..., Iterable[Json]], paging: dict[str, Any], cursor: str) -> Json:
    """Lists that grow at their start continue `before` the last row's `cursor` field."""
    size = paging["limit"]
    rows = list(list_rows(**paging | {"limit": size + 1}))
    if len(rows) <= size:
        return {"data": rows, "next": None}
    position = (
        {"offset": paging["offset"] + size} if "offset" in paging else {"before": rows[size - 1][cursor]}
    )
    query = urlencode(request.args.to_dict(flat=False) | position, doseq=True)
    return {"data": rows[:size], "next": f"{quote(request.script_root + request.path)}?{query}"}
