"""Organisations, and the forms that change their limits, credit and keys."""

from dataclasses import dataclass, field
from typing import Any

from flask import Response, request

from gateway.accounts.administration import Administration
from gateway.accounts.views import LIMITS
from gateway.errors import InvalidFields, InvalidRequest, NotFound
from gateway.web.console.forms import typed_fields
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
    def because(cls, error: InvalidRequest) -> "Refused":
        form, typed = request.form.get("form", ""), request.form.to_dict()
        if isinstance(error, InvalidFields):
            return cls(form, typed, "Nothing was changed. Correct the marked fields.", error.fields)
        return cls(form, typed, f"Nothing was changed. {error.message}")


def add_pages(pages: Pages) -> None:
    reports, admin = pages.accounts.reports, pages.accounts.administration("console")

    @pages.add("/organisations", forms=True)
    def organisations(session: str) -> Response:
        refused, search = Refused(), request.args.get("search", "")
        if request.method == "POST":
            try:
                name = admin.create_organisation(request.form.get("name", ""))["name"]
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
            new_key = _change(admin, name, request.form.to_dict())
        except InvalidRequest as error:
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


def _change(admin: Administration, name: str, typed: dict[str, str]) -> str | None:
    """Do what the form asks. Returns the key, if it asks for one."""
    match typed.get("form"):
        case "limits":
            admin.update_organisation(name, **typed_fields(typed, *LIMITS))
        case "suspension":
            admin.update_organisation(name, **typed_fields(typed, "suspended"))
        case "credit":
            admin.add_credit(name, **typed_fields(typed, "amount", "note"))
        case "key":
            return str(
                admin.create_key(name, **typed_fields(typed, "name", "models", "expires", *LIMITS))["key"]
            )
        case "revocation":
            admin.revoke_key(typed.get("id", ""), name)
        case _:
            raise NotFound("There is no such form.")
    return None
