"""Organisations, and the forms that change their limits, credit and keys."""

from dataclasses import dataclass, field
from typing import Any

from flask import Response, request
from marshmallow import ValidationError

from gateway.accounts.directory import Directory
from gateway.errors import InvalidRequest, NotFound
from gateway.web.console import forms
from gateway.web.console.pages import Pages, link, redirect

_LISTED, _LEDGER_ENTRIES = 200, 10
_NOTICES = {
    "created": "The organisation is made. It needs a key before it can send requests.",
    "limits": "The limits are saved.",
    "suspension": "Saved. It applies to new requests within a few seconds.",
    "credit": "The credit is entered.",
    "revocation": "The key is revoked. It stops working within a few seconds.",
    "repeated": "That form came twice, and was not acted on again. Check the credit and the keys below.",
}


@dataclass(frozen=True, slots=True)
class Refused:
    """A form to be shown again, as it was typed."""

    form: str = ""
    typed: dict[str, str] = field(default_factory=dict)
    problem: str = ""
    field_problems: Any = field(default_factory=dict)

    @classmethod
    def because(cls, error: ValidationError | InvalidRequest) -> "Refused":
        form, typed = request.form.get("form", ""), request.form.to_dict()
        if isinstance(error, ValidationError):
            return cls(form, typed, "Nothing was changed. Correct the marked fields.", error.messages)
        return cls(form, typed, f"Nothing was changed. {error.message}")


def add_pages(pages: Pages) -> None:
    reports, directory = pages.accounts.reports, pages.accounts.directory

    @pages.add("/organisations", forms=True)
    def organisations(session: str) -> Response:
        refused, search = Refused(), request.args.get("search", "")
        if request.method == "POST":
            try:
                name = directory.create_organisation(**forms.NewOrganisation().load(request.form.to_dict()))
                return redirect(link("organisation", name=name, done="created"))
            except InvalidRequest as error:
                refused = Refused.because(error)
        found = reports.organisations(search, _LISTED + 1)
        return pages.render(
            "organisations.html",
            session,
            400 if refused.problem else 200,
            organisations=found[:_LISTED],
            is_cut_short=len(found) > _LISTED,
            search=search,
            refused=refused,
        )

    # The name goes in the query: in a path, proxies and browsers would rewrite "a//b" or "..".
    @pages.add("/organisation", forms=True)
    def organisation(session: str) -> Response:
        name = request.args.get("name", "")
        if request.method != "POST":
            return show(session, name, Refused(), notice=_NOTICES.get(request.args.get("done", "")))
        if not pages.sessions.claim_form():
            return redirect(link("organisation", name=name, done="repeated"))
        try:
            new_key = _change(directory, name, request.form.to_dict())
        except (ValidationError, InvalidRequest) as error:
            pages.sessions.release_form()
            return show(session, name, Refused.because(error))
        if new_key:  # shown at once: a redirect would have to carry it
            return show(session, name, Refused(), new_key=new_key)
        return redirect(link("organisation", name=name, done=request.form["form"]))

    def show(
        session: str, name: str, refused: Refused, notice: str | None = None, new_key: str | None = None
    ) -> Response:
        return pages.render(
            "organisation.html",
            session,
            400 if refused.problem else 200,
            organisation=reports.organisation(name),
            own_limits=reports.own_limits(name),
            defaults=pages.settings.limits,
            keys=sorted(
                reports.keys(name), key=lambda k: (k["state"] == "active", k["created_at"]), reverse=True
            ),
            ledger=list(reports.ledger(name, _LEDGER_ENTRIES, charges=False)),
            refused=refused,
            notice=notice,
            new_key=new_key,
        )


def _change(directory: Directory, name: str, typed: dict[str, str]) -> str | None:
    """Do what the form asks. Returns the key, if it asks for one."""
    match typed.get("form"):
        case "limits":
            directory.set_limits(name, forms.Limits().load(typed))
        case "suspension":
            directory.set_suspended(name, **forms.Suspension().load(typed))
        case "credit":
            directory.add_credit(name, **forms.Credit().load(typed))
        case "key":
            return directory.create_key(name, **forms.NewKey().load(typed))[1]
        case "revocation":
            directory.revoke_key(forms.Revocation().load(typed)["id"])
        case _:
            raise NotFound("There is no such form.")
    return None
