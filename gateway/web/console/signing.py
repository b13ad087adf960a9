"""Signed cookies and tokens. Any worker can check them, and the host app's session has no part in it."""

import hashlib
import hmac
import secrets
from typing import Any

from flask import Response, request
from itsdangerous import BadData, URLSafeTimedSerializer

from gateway.accounts import Accounts, clock
from gateway.web.console.links import link

SESSION_COOKIE, BROWSER_COOKIE = "gateway_session", "gateway_browser"
FORM, SIGN_IN_FORM, DRAFT = "form", "sign-in form", "draft"

WORKING_DAY, _YEAR = 12 * clock.HOUR, 365 * clock.DAY
_LIFETIMES = {
    SESSION_COOKIE: WORKING_DAY,
    BROWSER_COOKIE: _YEAR,
    FORM: WORKING_DAY,
    SIGN_IN_FORM: _YEAR,
    DRAFT: 7 * clock.DAY,
}


class Signer:
    """What was signed for one purpose is good for no other."""

    def __init__(self, accounts: Accounts, admin_secret: str) -> None:
        self._accounts, self._admin_secret = accounts, admin_secret.encode()

    def sign(self, purpose: str, value: object) -> str:
        return self._serializer(purpose).dumps(value)

    def read(self, purpose: str, signed: str, *, any_age: bool = False) -> Any:
        """The value, or None if it is forged or too old."""
        try:
            value, signed_at = self._serializer(purpose).loads(signed, return_timestamp=True)
        except BadData:
            return None
        # Not `max_age`, which refuses what an instance with a slightly faster clock has just signed.
        age = clock.now() - signed_at.timestamp() * 1000
        return value if any_age or age < _LIFETIMES[purpose] else None

    def form_token(self, purpose: str, owner: str) -> str:
        """Against cross-site requests. It is good for one session or browser, and differs on every page."""
        return self.sign(purpose, [owner, random_id()])

    def form_is_from(self, purpose: str, owner: str) -> bool:
        token = self.read(purpose, request.form.get("token", ""))
        return bool(token and token[0] == owner)

    def form_is_ours(self) -> bool:
        """Whether it came from a page of the console, however old. That is not enough to change anything."""
        if request.headers.get("Sec-Fetch-Site") == "same-origin":  # also after the secret has been changed
            return True
        return bool(self.read(FORM, request.form.get("token", ""), any_age=True))

    def cookie(self, name: str) -> Any:
        return self.read(name, request.cookies.get(name, ""))

    def set_cookie(self, response: Response, name: str, value: object) -> None:
        response.set_cookie(name, self.sign(name, value), _LIFETIMES[name] // 1000, **_cookie_options())

    def delete_cookie(self, response: Response, name: str) -> None:
        response.delete_cookie(name, **_cookie_options())

    def _serializer(self, purpose: str) -> URLSafeTimedSerializer:
        # A new admin secret ends every session. The deployment's secret, mixed in, keeps anyone who has
        # a cookie from testing guesses at the admin secret offline.
        key = hmac.digest(self._accounts.secret, self._admin_secret, "sha256")
        return URLSafeTimedSerializer(key, purpose, signer_kwargs={"digest_method": hashlib.sha256})


def random_id() -> str:
    return secrets.token_urlsafe(16)


def _cookie_options() -> dict[str, Any]:
    # The header needs no trusted proxy: whoever forges it only makes their own cookie stricter.
    is_tls = request.is_secure or request.headers.get("X-Forwarded-Proto", "").lower().startswith("https")
    return {"path": link("overview"), "secure": is_tls, "httponly": True, "samesite": "Lax"}
