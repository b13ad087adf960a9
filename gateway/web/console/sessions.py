"""Who is signed in, and which forms are theirs. Any worker can tell, and the host app's session has no part.

Two signed cookies each hold a random id. The session's lasts a working day. The browser's lasts a year: it
binds the sign-in form, and tells a browser that has signed in before from a stranger's.
"""

import hashlib
import hmac
import secrets
from typing import Any

from flask import Response, request, url_for
from itsdangerous import BadData, URLSafeTimedSerializer

from gateway.accounts import Accounts, clock
from gateway.accounts.tallies import Tallies
from gateway.errors import Forbidden, RateLimited

_SESSION, _BROWSER, _FORM = "gateway_session", "gateway_browser", "form"
_SECONDS = {_SESSION: 12 * 3600, _BROWSER: 365 * 24 * 3600, _FORM: 12 * 3600}
_ATTEMPTS_A_MINUTE = 10


class Sessions:
    def __init__(self, accounts: Accounts, admin_secret: str) -> None:
        self._accounts, self._admin_secret = accounts, admin_secret.encode()
        self._tallies = Tallies(accounts.database)

    def current(self) -> str | None:
        session = self._cookie(_SESSION)
        return session if session and not self._tallies.count(f"signed out {session}") else None

    def browser(self) -> tuple[str, bool]:
        """Its id, new if it brought none, and whether it has signed in before."""
        id, is_known = self._cookie(_BROWSER) or (_new_id(), False)
        return id, is_known

    def remember_browser(self, response: Response, id: str, is_known: bool) -> None:
        self._set_cookie(response, _BROWSER, [id, is_known])

    def sign_in(self, response: Response, secret: str) -> None:
        # Strangers share one allowance, since an address can be forged or changed. A known browser has
        # its own, so that they cannot lock the operator out.
        browser, is_known = self.browser()
        attempts = f"attempts {browser if is_known else 'of strangers'}"
        if self._tallies.add(attempts, clock.MINUTE) > _ATTEMPTS_A_MINUTE:
            raise RateLimited("Too many attempts. Try again in a minute.", headers={"Retry-After": "60"})
        if not hmac.compare_digest(secret.strip().encode(), self._admin_secret.strip()):
            raise Forbidden("That is not the admin secret.")
        self._tallies.forget(attempts)
        self._set_cookie(response, _SESSION, _new_id())
        self.remember_browser(response, browser, True)

    def sign_out(self, response: Response, session: str) -> None:
        """A copy of the cookie stops working too."""
        self._tallies.add(f"signed out {session}", _SECONDS[_SESSION] * 1000)
        response.delete_cookie(_SESSION, **_cookie_options())

    def form_token(self, owner: str) -> str:
        """Good for one session or browser, and different on every page."""
        return self._serializer(_FORM).dumps([owner, _new_id()])

    def form_is_from(self, owner: str) -> bool:
        token = self._verified(_FORM, request.form.get("token", ""))
        return bool(token and token[0] == owner)

    def claim_form(self) -> bool:
        """False if this very form came before, as after a double click or a reload."""
        return self._tallies.add(_sent_form(), _SECONDS[_FORM] * 1000) == 1

    def release_form(self) -> None:
        self._tallies.forget(_sent_form())

    def _serializer(self, purpose: str) -> URLSafeTimedSerializer:
        # A new admin secret ends every session. The deployment's keeps a cookie from being a test of guesses.
        key = hmac.digest(self._accounts.secret, self._admin_secret, "sha256")
        return URLSafeTimedSerializer(key, purpose, signer_kwargs={"digest_method": hashlib.sha256})

    def _verified(self, purpose: str, signed: str) -> Any:
        try:
            value, signed_at = self._serializer(purpose).loads(signed, return_timestamp=True)
        except BadData:
            return None
        # Not `max_age`, which refuses what an instance with a slightly faster clock has just signed.
        return value if clock.now() / 1000 - signed_at.timestamp() < _SECONDS[purpose] else None

    def _cookie(self, name: str) -> Any:
        return self._verified(name, request.cookies.get(name, ""))

    def _set_cookie(self, response: Response, name: str, value: object) -> None:
        response.set_cookie(name, self._serializer(name).dumps(value), _SECONDS[name], **_cookie_options())


def _new_id() -> str:
    return secrets.token_urlsafe(16)


def _sent_form() -> str:
    fields = repr((request.full_path, sorted(request.form.items())))
    return f"form {hashlib.sha256(fields.encode()).hexdigest()}"


def _cookie_options() -> dict[str, Any]:
    # The header needs no trusted proxy: whoever forges it only makes their own cookie stricter.
    is_tls = request.is_secure or request.headers.get("X-Forwarded-Proto", "").lower().startswith("https")
    return {"path": url_for(".console_overview"), "secure": is_tls, "httponly": True, "samesite": "Lax"}
