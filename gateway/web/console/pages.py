"""What every console page shares: its guards, its headers, its templates and the look of its errors."""

import contextvars
import functools
import logging
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from flask import Response, request
from flask.blueprints import BlueprintSetupState
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.exceptions import ClientDisconnected, HTTPException
from werkzeug.wrappers import Response as AnyResponse

from gateway.accounts import clock
from gateway.accounts.database import DatabaseUnavailable
from gateway.concurrency import compute
from gateway.errors import Forbidden, GatewayError, InvalidRequest, TooLarge
from gateway.web.console import figures
from gateway.web.console.links import here, link, redirect
from gateway.web.console.logins import HostLogin, SecretLogin
from gateway.web.console.signing import DRAFT, FORM, Signer, random_id
from gateway.web.state import AppState
from gateway.web.upload import Patience

# A page is given the id that the operator's forms are bound to.
PageView = Callable[[str], Response]

FOREIGN_FORM = "Nothing was done: the form did not come from this console. Load its page again."
_LARGEST_FORM = 16 * 1024
_LONGEST_DRAFT = 2000  # it travels in an address, and gunicorn takes 4094 bytes
_POLICY = "default-src 'none'; style-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger("gateway")


class Console:
    """Has its own Jinja environment and answers its own errors, so that a host app's stay as they are."""

    def __init__(
        self, setup: BlueprintSetupState, state: AppState, signer: Signer, login: SecretLogin | HostLogin
    ) -> None:
        self.settings, self.accounts, self.catalogue = state.settings, state.accounts, state.catalogue
        self.reports, self.admin = state.accounts.reports, state.accounts.administration("console")
        self.signer, self.has_host_tenants = signer, state.authenticate is not None
        self._setup, self._login = setup, login
        # Browsers apply form-action to redirects too, and a host's login may be on another site.
        self._policy = _POLICY if isinstance(login, HostLogin) else f"{_POLICY}; form-action 'self'"
        self._templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= figures.FILTERS
        self._templates.globals |= {"link": link, "here": here}
        self._templates.globals["has_prices"] = any(model.price for model in self.settings.models.values())
        self._templates.globals["can_sign_out"] = isinstance(login, SecretLogin)
        setup.add_url_rule("/admin/console.css", "console_style", _style)

    def page(self, rule: str, *, forms: bool = False) -> Callable[[PageView], None]:
        """Adds a page for operators. A form reaches it only with a good token."""
        return lambda view: self._route(rule, view.__name__, functools.partial(self._guarded, view), forms)

    def public_page(self, rule: str) -> Callable[[Callable[[], Response]], None]:
        """Adds a page that anyone reaches, and that checks its own form."""
        return lambda view: self._route(rule, view.__name__, view, forms=True)

    def render(self, template: str, operator: str | None, status: int = 200, **values: Any) -> Response:
        values["token"] = operator and self.signer.form_token(FORM, operator)
        values["page_id"] = random_id()
        context = contextvars.copy_context()  # links need the request, also on another thread
        html = compute(lambda: context.run(self._templates.get_template(template).render, values))
        return Response(html, status, content_type="text/html; charset=utf-8")

    def draft(self) -> dict[str, str]:
        """What was typed into a form of this page that was sent after its session had ended."""
        page, typed = self.signer.read(DRAFT, request.args.get("draft", "")) or (None, {})
        return typed if page == request.endpoint else {}

    def _route(self, rule: str, name: str, view: Callable[[], AnyResponse], forms: bool) -> None:
        self._setup.add_url_rule(
            f"/admin{rule}",
            f"console_{name}",
            functools.partial(self._serve, view),
            methods=["GET", "POST"] if forms else ["GET"],
            strict_slashes=False,
        )

    def _serve(self, view: Callable[[], AnyResponse]) -> AnyResponse:
        try:
            if request.method == "POST":
                self._read_form()
            response = view()
        except HTTPException:
            raise  # the host's own, from its callback
        except DatabaseUnavailable:
            message = "The gateway cannot reach its database. Its log has the reason. Try again shortly."
            response = self._failure(None, 503, message)
        except GatewayError as error:
            response = self._failure(None, error.status, error.message)
        except Exception:
            log.exception("Console request %s failed", id := clock.new_generation_id(clock.now()))
            response = self._failure(None, 500, f"The console failed. The log has the cause, under {id}.")
        response.headers.update(_HEADERS | {"Content-Security-Policy": self._policy})
        return response

    def _guarded(self, view: PageView) -> AnyResponse:
        is_form = request.method == "POST"
        if is_form and not self.signer.form_is_ours():
            raise Forbidden(FOREIGN_FORM)
        try:
            operator = self._login.admit()
        except (HTTPException, Forbidden):
            if is_form:
                return self._keep_draft()
            raise
        if is_form and not (isinstance(operator, str) and self.signer.form_is_from(FORM, operator)):
            return self._keep_draft()
        if not isinstance(operator, str):
            return operator
        try:
            return view(operator)
        except DatabaseUnavailable:
            raise
        except GatewayError as error:
            return self._failure(operator, error.status, error.message)

    def _keep_draft(self) -> Response:
        """Back to the form's page, which asks for a sign-in if it must, and then shows what was typed."""
        typed = {name: value for name, value in request.form.items() if value and name != "token"}
        draft = self.signer.sign(DRAFT, [request.endpoint, typed])
        if len(draft) > _LONGEST_DRAFT:
            message = "Nothing was done: your session had ended. Sign in in another tab, then go back."
            raise Forbidden(message)
        return redirect(here(draft=draft))

    def _read_form(self) -> None:
        if request.content_length is None or request.content_length > _LARGEST_FORM:
            raise TooLarge(f"A form must state its length, and hold at most {_LARGEST_FORM // 1024} KiB.")
        request.max_content_length = _LARGEST_FORM  # for this request alone
        try:
            with Patience(request.environ.get("gunicorn.socket"), self.settings.client_timeout):
                _ = request.form
        except (ClientDisconnected, OSError):
            raise InvalidRequest("The form did not arrive whole.") from None

    def _failure(self, operator: str | None, status: int, message: str) -> Response:
        can_retry = status >= 500 and request.method == "POST" and "secret" not in request.form
        sent = request.form.to_dict() if can_retry else {}
        return self.render("failure.html", operator, status, code=status, message=message, sent=sent)


def _style() -> Response:
    response = Response(files(__package__).joinpath("console.css").read_bytes(), mimetype="text/css")
    response.cache_control.no_cache = True
    response.add_etag()
    response.make_conditional(request)
    return response
