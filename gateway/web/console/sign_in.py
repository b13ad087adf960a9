"""Signing in and out."""

from flask import Response, request
from werkzeug.urls import iri_to_uri

from gateway.errors import Forbidden, RateLimited
from gateway.web.console.pages import Pages, link, redirect


def add_pages(pages: Pages) -> None:
    sessions = pages.sessions

    @pages.add("/sign-in", forms=True, public=True)
    def sign_in(browser: str) -> Response:
        if request.method != "POST":
            response = pages.render("sign_in.html", browser, problem=None)
            sessions.remember_browser(response, browser, sessions.browser()[1])
            return response
        try:
            response = redirect(_destination())
            sessions.sign_in(response, request.form.get("secret", ""))
        except (Forbidden, RateLimited) as refusal:
            response = pages.render("sign_in.html", browser, refusal.status, problem=refusal.message)
            response.headers.update(refusal.headers)
        return response

    @pages.add("/sign-out", forms=True)
    def sign_out(session: str) -> Response:
        if request.method != "POST":
            return redirect(link("overview"))
        response = redirect(link("sign_in"))
        sessions.sign_out(response, session)
        return response


def _destination() -> str:
    """The page that was asked for, if it is one of the console's."""
    wanted, home = request.args.get("then", ""), link("overview")
    return iri_to_uri(wanted) if wanted.startswith(home) and wanted.isprintable() else home
