"""The operator's console at /admin: plain pages and forms, with no script."""

from flask.blueprints import BlueprintSetupState

from gateway.accounts import Accounts
from gateway.config import Settings
from gateway.web.console import organisations, overview, records, sign_in
from gateway.web.console.pages import Pages


def add_routes(setup: BlueprintSetupState, settings: Settings, accounts: Accounts, admin_secret: str) -> None:
    pages = Pages(setup, settings, accounts, admin_secret)
    for module in (sign_in, overview, records, organisations):
        module.add_pages(pages)
