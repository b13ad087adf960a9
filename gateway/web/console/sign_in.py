"""Signing in with the admin secret, and out."""

from flask import Response, request
from werkzeug.urls import iri_to_uri

from gateway.errors import Forbidden, RateLimited
from gateway.web.console.links import link, redirect
from gateway.web.console.logins import SecretLogin, browser_id
from gateway.web.console.pages import FOREIGN_FORM, Console
from gateway.web.console.signing import SIGN_IN_FORM


def add_pages(console: Console, login: SecretLogin) -> None:
    signer = console.signer

    @console.public_page("/sign-in")
    def sign_in() -> Response:
        browser = browser_id(signer)
        if request.method != "POST":
            return show(browser)
        if not signer.form_is_from(SIGN_IN_FORM, browser):
            return show(browser, 403, "The form was out of date, or cookies are blocked. Try again.")
        try:
            response = redirect(_destination())
            login.sign_in(response, request.form.get("secret", ""))
        except (Forbidden, RateLimited) as refusal:
            response = show(browser, refusal.status, refusal.message)
            response.headers.update(refusal.headers)
        return response

    def show(browser: str, status: int = 200, problem: str | None = None) -> Response:
        token, has_draft = signer.form_token(SIGN_IN_FORM, browser), "draft=" in _destination()
        return console.render(
            "sign_in.html", None, status, sign_in_token=token, problem=problem, has_draft=has_draft
        )

    @console.public_page("/sign-out")
    def sign_out() -> Response:
        if request.method != "POST":
            return redirect(link("overview"))
        if not signer.form_is_ours():
            raise Forbidden(FOREIGN_FORM)
        response = redirect(link("sign_in"))
        login.sign_out(response)
        return response


def _destination() -> str:
    """The page that was asked for, if it is one of the console's."""
    wanted, home = request.args.get("then", ""), link("overview")
    return iri_to_uri(wanted) if wanted.startswith(home) and wanted.isprintable() else home
