"""The operator's console at /admin: plain pages and forms, with no script."""

from flask.blueprints import BlueprintSetupState

from gateway.web.console import backends, changes, keys, organisations, overview, records, sign_in, spending
from gateway.web.console.logins import HostLogin, SecretLogin
from gateway.web.console.pages import Console
from gateway.web.console.signing import Signer
from gateway.web.state import AppState


def add_routes(setup: BlueprintSetupState, state: AppState) -> None:
    admin_secret = state.settings.admin_secret or ""
    signer = Signer(state.accounts, admin_secret)
    if state.authorise_console:
        console = Console(setup, state, signer, HostLogin(signer, state.authorise_console))
    else:
        login = SecretLogin(signer, state.accounts, admin_secret)
        console = Console(setup, state, signer, login)
        sign_in.add_pages(console, login)
    for module in (overview, spending, records, backends, organisations, keys, changes):
        module.add_pages(console)
