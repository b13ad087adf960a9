"""One key's page, and the forms that make, change, rotate and revoke keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from flask import Response, request

from gateway.accounts import clock, names, schemas
from gateway.accounts.views import LIMITS, View
from gateway.concurrency import compute
from gateway.web.console import cautions
from gateway.web.console.forms import ReturnedForm, Submission, handle_forms
from gateway.web.console.links import link, redirect
from gateway.web.console.pages import Console

_FIELDS = ("name", "models", "expires", *LIMITS)
_SHOWN_AGAIN_FOR = 15_000  # milliseconds; the browser drops the first answer to a double click
_NOTICES = {
    "saved": "The key is saved. The change applies within a few seconds.",
    "revoked": "The key is revoked. It stops working within a few seconds.",
    "repeated": "That form was acted on earlier, and its key is not shown again. If you lack it, rotate it.",
}


def add_pages(console: Console) -> None:
    @console.page("/key", forms=True)
    def key(operator: str) -> Response:
        page = KeyPage(console, operator, console.admin.key(request.args.get("id", "")))
        return handle_forms(console, page.show, edit=page.edit, rotate=page.rotate, revoke=page.revoke)


class KeyPage:
    def __init__(self, console: Console, operator: str, key: View) -> None:
        self._console, self._operator, self._key = console, operator, key
        self._organisation = console.reports.organisation(key["organisation"])
        stored = key | {"expires": key["expires_at"] and key["expires_at"][:10]}
        self._stored = {name: stored[name] for name in _FIELDS}

    def show(self, returned: ReturnedForm) -> Response:
        return self._console.render(
            "key.html",
            self._operator,
            returned.status,
            returned=returned,
            notice=_NOTICES.get(request.args.get("done", "")),
            key=self._key,
            stored=self._stored,
        )

    def edit(self, form: Submission) -> Response:
        edits = form.edits(self._stored)
        form.confirm(_warnings(self._console, self._organisation, self._key, edits))
        return _done(self._console.admin.update_key(self._key["id"], **edits), "saved")

    def rotate(self, form: Submission) -> Response:
        rotated = self._console.admin.rotate_key(self._key["id"], idempotency_key=form.idempotency_key)
        return _show_secret(self._console, self._operator, self._organisation, rotated, form)

    def revoke(self, _: Submission) -> Response:
        return _done(self._console.admin.revoke_key(self._key["id"]), "revoked")


def create(console: Console, operator: str, organisation: View, form: Submission) -> Response:
    fields = form.values(*_FIELDS)
    form.confirm(_warnings(console, organisation, {"month_spent": "0"}, fields))
    made = console.admin.create_key(organisation["name"], **fields, idempotency_key=form.idempotency_key)
    return _show_secret(console, operator, organisation, made, form)


def matching(keys: Sequence[View], search: str) -> list[View]:
    """Those with `search` in their name, id or last characters. Active ones come first, newest first."""
    wanted = names.search_form(search)

    def matches(key: View) -> bool:
        return any(wanted in text for text in (names.search_form(key["name"]), key["id"], key["ends_with"]))

    found = compute(lambda: list(filter(matches, keys))) if wanted else keys
    return sorted(found, key=lambda key: (key["state"] == "active", key["created_at"]), reverse=True)


def _warnings(console: Console, organisation: View, key: View, edits: Mapping[str, Any]) -> list[str]:
    given = schemas.load_fields(schemas.KeyFields(), edits)
    patterns, budget = given.get("models"), given.get("monthly_budget")
    if patterns is None and budget is None:
        return []
    models, edited = console.catalogue.listed(), key | given
    warnings = cautions.about_patterns(models, patterns or ())
    if cautions.pays(organisation, edited):
        warnings += cautions.about_prices(models, edited.get("models"))
    if budget is not None:
        warnings += cautions.about_budget(budget, key["month_spent"])
    return warnings


def _show_secret(
    console: Console, operator: str, organisation: View, key: View, form: Submission
) -> Response:
    """In the answer to the form itself, since a redirect would have to carry it."""
    made_at = console.reports.changed_at(organisation["id"], form.idempotency_key)
    if made_at and clock.now() - made_at > _SHOWN_AGAIN_FOR:
        return _done(key, "repeated")
    return console.render("new_key.html", operator, key=key)


def _done(key: View, notice: str) -> Response:
    return redirect(link("key", id=key["id"], done=notice))
