"""The log of changes to organisations, keys and credit."""

from collections.abc import Iterable
from typing import Any

from flask import Response
from marshmallow import fields, validate

from gateway.accounts.views import View
from gateway.web.console.figures import field_text
from gateway.web.console.pages import Console
from gateway.web.console.queries import ConsoleQuery, text

_PAGE = 50
_ACTIONS = {
    "organisation.create": "Organisation made",
    "organisation.update": "Organisation changed",
    "key.create": "Key made",
    "key.update": "Key changed",
    "key.rotate": "Key rotated",
    "key.revoke": "Key revoked",
    "credit.add": "Credit entered",
    "credit.end": "No longer prepaid",
}
_FIELD_TITLES = {"hint": "ends with", "concurrency": "requests in flight"}


class ChangesQuery(ConsoleQuery):
    organisation = text()
    before = fields.Integer(load_default=None, validate=validate.Range(1, 2**62))


def add_pages(console: Console) -> None:
    @console.page("/changes")
    def changes(operator: str) -> Response:
        query = ChangesQuery().read()
        found = list(console.reports.changes(query["organisation"], _PAGE + 1, before=query["before"]))
        older = found[_PAGE - 1]["id"] if len(found) > _PAGE else None
        shown = described(console, found[:_PAGE])
        return console.render("changes.html", operator, query=query, changes=shown, older=older)


def described(console: Console, changes: Iterable[View]) -> list[View]:
    """Each with a `title`, a `summary` and its key's name."""
    changes = list(changes)
    key_names = {id: console.admin.key(id)["name"] for id in {change["key_id"] for change in changes} if id}
    return [
        change
        | {
            "title": _ACTIONS.get(change["action"], change["action"]),
            "summary": _summary(change["details"]),
            "key_name": key_names.get(change["key_id"]),
        }
        for change in changes
    ]


def _summary(details: dict[str, Any]) -> str:
    return "; ".join(
        f"{_FIELD_TITLES.get(name, name.replace('_', ' '))}: {_shown(value)}"
        for name, value in details.items()
        if value not in (None, "") and name != "revoked_at"
    )


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return f"{_shown(value['from'])} → {_shown(value['to'])}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return field_text(value) or "none"
