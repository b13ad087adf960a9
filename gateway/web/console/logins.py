"""Who may use the console: whoever has signed in with the admin secret, or whoever the host app lets in.

`admit` returns the id that the operator's forms are bound to, or the response for someone who may not enter.
"""

import hmac

from flask import Response, after_this_request, request
from werkzeug.wrappers import Response as AnyResponse

from gateway.accounts import Accounts, clock
from gateway.accounts.tallies import Tallies
from gateway.errors import Forbidden, RateLimited
from gateway.web.console.links import link, redirect
from gateway.web.console.signing import BROWSER_COOKIE, SESSION_COOKIE, WORKING_DAY, Signer, random_id
from gateway.web.state import AuthoriseConsole

_ATTEMPTS_A_MINUTE = 10


class SecretLogin:
    """The session's cookie lasts a working day. The browser's says whether it has ever signed in."""

    def __init__(self, signer: Signer, accounts: Accounts, admin_secret: str) -> None:
        self._signer, self._admin_secret = signer, admin_secret.strip().encode()
        self._tallies = Tallies(accounts.database)

    def admit(self) -> str | AnyResponse:
        if session := self._session():
            return session
        wanted = request.script_root + request.full_path.removesuffix("?")
        is_worth_returning_to = request.method == "GET" and wanted != link("overview")
        return redirect(link("sign_in", then=wanted if is_worth_returning_to else None))

    def sign_in(self, response: Response, secret: str) -> None:
        # Strangers share one allowance, since an address can be forged or changed. A known browser has
        # its own, so that they cannot lock the operator out.
        browser, is_known = self._signer.cookie(BROWSER_COOKIE)
        attempts = f"attempts {browser if is_known else 'of strangers'}"
        if self._tallies.add(attempts, clock.MINUTE) > _ATTEMPTS_A_MINUTE:
            raise RateLimited("Too many attempts. Try again in a minute.", headers={"Retry-After": "60"})
        if not hmac.compare_digest(secret.strip().encode(), self._admin_secret):
            raise Forbidden("That is not the admin secret.")
        self._tallies.forget(attempts)
        # A session that is still open goes on, so that the forms in other tabs stay good.
        self._signer.set_cookie(response, SESSION_COOKIE, self._session() or random_id())
        self._signer.set_cookie(response, BROWSER_COOKIE, [browser, True])

    def sign_out(self, response: Response) -> None:
        """A copy of the cookie stops working too."""
        if session := self._session():
            self._tallies.add(f"signed out {session}", WORKING_DAY)
        self._signer.delete_cookie(response, SESSION_COOKIE)

    def _session(self) -> str | None:
        session = self._signer.cookie(SESSION_COOKIE)
        return session if session and not self._tallies.count(f"signed out {session}") else None


class HostLogin:
    """The host app is asked on every request. Forms are bound to the browser's cookie."""

    def __init__(self, signer: Signer, authorise: AuthoriseConsole) -> None:
        self._signer, self._authorise = signer, authorise

    def admit(self) -> str | AnyResponse:
        answer: object = self._authorise()
        if isinstance(answer, AnyResponse):
            return answer
        if not answer:
            raise Forbidden("You may not use the console. Sign in to this site as an operator.")
        if answer is not True:  # ("Forbidden", 403) is true as well
            raise TypeError(f"authorise_console returned a {type(answer).__name__}, not a bool or a Response")
        return browser_id(self._signer)


def browser_id(signer: Signer) -> str:
    """From the browser's cookie, which is set if there is none."""
    if cookie := signer.cookie(BROWSER_COOKIE):
        return str(cookie[0])
    id = random_id()
    # A POST from another site comes without the cookie, and must not replace it.
    if request.method == "GET" or signer.form_is_ours():

        @after_this_request
        def set_cookie(response: Response) -> Response:
            signer.set_cookie(response, BROWSER_COOKIE, [id, False])
            return response

    return id
