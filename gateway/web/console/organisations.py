"""Organisations, and the forms that change their names, limits and credit."""

import functools

from flask import Response, request

from gateway.accounts import names, schemas
from gateway.accounts.views import View
from gateway.web.console import cautions, changes, keys
from gateway.web.console.forms import ReturnedForm, Submission, handle_forms
from gateway.web.console.links import link, redirect
from gateway.web.console.pages import Console
from gateway.web.console.queries import PERIODS, ConsoleQuery, text

_PAGE, _LATEST = 100, 10
_NOTICES = {
    "created": "The organisation is made. It needs a key before it can send requests.",
    "renamed": "The organisation is renamed. Its keys, credit and usage stay with it.",
    "limits": "The limits are saved.",
    "suspended": "The organisation is suspended. New requests are refused within a few seconds.",
    "resumed": "The organisation is resumed. Its keys work again within a few seconds.",
    "credit": "The credit is entered.",
    "repeated": "The credit is entered. The form arrived more than once, and counted once.",
    "postpaid": "The organisation is no longer prepaid.",
}


class SearchQuery(ConsoleQuery):
    search = text()


def add_pages(console: Console) -> None:
    @console.page("/organisations", forms=True)
    def organisations(operator: str) -> Response:
        return handle_forms(console, functools.partial(show_all, operator), new=create)

    def show_all(operator: str, returned: ReturnedForm) -> Response:
        query = SearchQuery().read()
        found = console.reports.organisations(query["search"] or "", _PAGE + 1, (query["page"] - 1) * _PAGE)
        return console.render(
            "organisations.html",
            operator,
            returned.status,
            returned=returned,
            query=query,
            organisations=found[:_PAGE],
            has_more=len(found) > _PAGE,
        )

    def create(form: Submission) -> Response:
        made = console.admin.create_organisation(**form.values("name"), idempotency_key=form.idempotency_key)
        return _done(made, "created")

    # The name goes in the query: in a path, proxies and browsers would rewrite "a//b" or "..".
    @console.page("/organisation", forms=True)
    def organisation(operator: str) -> Response:
        page = OrganisationPage(console, operator)
        return handle_forms(
            console,
            page.show,
            rename=page.rename,
            limits=page.set_limits,
            suspend=lambda _: page.set_suspended(True),
            resume=lambda _: page.set_suspended(False),
            credit=page.add_credit,
            postpaid=page.end_prepaid,
            key=page.create_key,
        )


class OrganisationPage:
    def __init__(self, console: Console, operator: str) -> None:
        self._console, self._operator = console, operator
        self._reports, self._admin = console.reports, console.admin
        # A form carries the id: since its page was loaded, the name may have passed to another organisation.
        if id := request.form.get("subject") or console.draft().get("subject"):
            self._organisation = self._reports.organisation(id=names.printable(id, 2 * names.LONGEST_NAME))
        else:
            self._organisation = self._reports.organisation(request.args.get("name", ""))
        self._name = self._organisation["name"]

    def show(self, returned: ReturnedForm) -> Response:
        organisation, query = self._organisation, SearchQuery().read()
        found = keys.matching(self._reports.keys(self._name), query["search"] or "")
        first = (query["page"] - 1) * _PAGE
        recently = self._admin.refusals(self._name, since=PERIODS["24h"].since())
        return self._console.render(
            "organisation.html",
            self._operator,
            returned.status,
            returned=returned,
            notice=_NOTICES.get(request.args.get("done", "")),
            query=query,
            subject=organisation["id"],
            organisation=organisation,
            price_warnings=self._price_warnings() if cautions.pays(organisation) else [],
            own_limits=self._reports.own_limits(self._name),
            defaults=self._console.settings.limits,
            keys=found[first : first + _PAGE],
            has_more=len(found) > first + _PAGE,
            ledger=list(self._reports.ledger(self._name, _LATEST, charges=False)),
            refusals=recently,
            changes=changes.described(self._console, self._reports.changes(self._name, _LATEST)),
        )

    def rename(self, form: Submission) -> Response:
        edits = form.edits({"name": self._name})
        if edits and self._console.has_host_tenants:
            form.confirm([cautions.ABOUT_RENAMING])
        return _done(self._admin.update_organisation(self._name, **edits), "renamed")

    def set_limits(self, form: Submission) -> Response:
        edits = form.edits(self._reports.own_limits(self._name))
        if (budget := schemas.load_fields(schemas.LimitFields(), edits).get("monthly_budget")) is not None:
            spent = self._organisation["month_spent"]
            form.confirm(self._price_warnings() + cautions.about_budget(budget, spent))
        return _done(self._admin.update_organisation(self._name, **edits), "limits")

    def set_suspended(self, suspended: bool) -> Response:
        changed = self._admin.update_organisation(self._name, suspended=suspended)
        return _done(changed, "suspended" if suspended else "resumed")

    def add_credit(self, form: Submission) -> Response:
        entry, balance = form.values("amount", "note"), self._organisation["balance"]
        amount = schemas.load_fields(schemas.CreditFields(), entry)["amount"]
        # A repeat would be warned about the balance that it has itself left.
        if not self._reports.changed_at(self._organisation["id"], form.idempotency_key):
            warnings = self._price_warnings() if balance is None else []
            form.confirm(warnings + cautions.about_credit(amount, balance))
        added = self._admin.add_credit(self._name, **entry, idempotency_key=form.idempotency_key)
        return _done(self._organisation, "repeated" if added["repeated"] else "credit")

    def end_prepaid(self, form: Submission) -> Response:
        if self._organisation["balance"] is not None:
            latest = next(self._reports.ledger(self._name, 1, charges=False), {"id": ""})
            if form.typed.get("latest_entry") != str(latest["id"]):
                form.confirm(["Credit was entered after you opened this page. It would be written off too."])
        return _done(self._admin.end_prepaid(self._name), "postpaid")

    def create_key(self, form: Submission) -> Response:
        return keys.create(self._console, self._operator, self._organisation, form)

    def _price_warnings(self) -> list[str]:
        return cautions.about_prices(self._console.catalogue.listed())


def _done(organisation: View, notice: str) -> Response:
    return redirect(link("organisation", name=organisation["name"], done=notice))
