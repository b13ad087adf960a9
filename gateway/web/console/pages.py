"""What every console page shares: its guards, its headers, its templates and the look of its errors."""

import contextvars
import functools
import logging
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from flask import Response, request, url_for
from flask.blueprints import BlueprintSetupState
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.exceptions import ClientDisconnected

from gateway.accounts import Accounts, clock
from gateway.accounts.database import DatabaseUnavailable
from gateway.concurrency import compute
from gateway.config import Settings
from gateway.errors import Forbidden, GatewayError, InvalidRequest, TooLarge
from gateway.web.console import figures
from gateway.web.console.sessions import Sessions
from gateway.web.upload import patience

# A page is given the id that its forms belong to: the session's or, before sign-in, the browser's.
Page = Callable[[str], Response]

_LARGEST_FORM = 16 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger("gateway")


class Pages:
    """Has its own Jinja environment and answers its own errors, so that a host app's stay as they are."""

    def __init__(
        self, setup: BlueprintSetupState, settings: Settings, accounts: Accounts, admin_secret: str
    ) -> None:
        self.settings, self.accounts = settings, accounts
        self.sessions = Sessions(self.accounts, admin_secret)
        self._setup = setup
        self._templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= figures.FILTERS
        self._templates.globals["link"] = link
        setup.add_url_rule("/admin/console.css", "console_style", _style)

    def add(self, rule: str, *, forms: bool = False, public: bool = False) -> Callable[[Page], None]:
        def register(page: Page) -> None:
            self._setup.add_url_rule(
                f"/admin{rule}",
                f"console_{page.__name__}",
                functools.partial(self._serve, page, public),
                methods=["GET", "POST"] if forms else ["GET"],
                strict_slashes=False,
            )

        return register

    def render(self, template: str, owner: str | None, status: int = 200, **values: Any) -> Response:
        values["token"] = owner and self.sessions.form_token(owner)
        context = contextvars.copy_context()  # links need the request, also on another thread
        html = compute(lambda: context.run(self._templates.get_template(template).render, values))
        return Response(html, status, content_type="text/html; charset=utf-8")

    def _serve(self, page: Page, public: bool) -> Response:
        owner = None
        try:
            owner = self.sessions.browser()[0] if public else self.sessions.current()
            response = self._guarded(page, owner)
        except DatabaseUnavailable:
            message = "The gateway cannot reach its database. Its log has the reason. Try again shortly."
            response = self._failure(None, 503, message)
        except GatewayError as error:
            response = self._failure(None if public else owner, error.status, error.message)
        except Exception:
            log.exception("Console request %s failed", id := clock.new_generation_id(clock.now()))
            response = self._failure(None, 500, f"The console failed. The log has the cause, under {id}.")
        response.headers.update(_HEADERS)
        return response

    def _guarded(self, page: Page, owner: str | None) -> Response:
        if not owner:
            wanted = request.script_root + request.full_path.removesuffix("?")
            is_worth_returning_to = request.method == "GET" and wanted != link("overview")
            return redirect(link("sign_in", then=wanted if is_worth_returning_to else None))
        if request.method == "POST":
            self._read_form()
            if not self.sessions.form_is_from(owner):
                raise Forbidden(
                    "Nothing was done: the form is out of date, or cookies are blocked. Load its page again."
                )
        return page(owner)

    def _read_form(self) -> None:
        if request.content_length is None or request.content_length > _LARGEST_FORM:
            raise TooLarge(f"A form must state its length, and hold at most {_LARGEST_FORM // 1024} KiB.")
        request.max_content_length = _LARGEST_FORM  # for this request alone
        try:
            with patience(request.environ.get("gunicorn.socket"), self.settings.client_timeout):
                _ = request.form
        except (ClientDisconnected, OSError):
            raise InvalidRequest("The form did not arrive whole.") from None

    def _failure(self, session: str | None, status: int, message: str) -> Response:
        return self.render("failure.html", session, status, code=status, message=message)


def link(page: str, **query: Any) -> str:
    """A page's address within this request's gateway. Empty values are left out."""
    return url_for(f".console_{page}", **{name: value for name, value in query.items() if value})


def redirect(address: str) -> Response:
    return Response(status=303, headers={"Location": address})


def _style() -> Response:
    response = Response(files(__package__).joinpath("console.css").read_bytes(), mimetype="text/css")
    response.cache_control.no_cache = True
    response.add_etag()
    response.make_conditional(request)
    return response
