"""The operator's console at /admin: plain pages and forms, with no script."""

from gateway.web.console import organisations, overview, records, sign_in
from gateway.web.console.pages import Pages
from gateway.web.endpoint import Routes


def add_routes(routes: Routes, admin_secret: str) -> None:
    pages = Pages(routes, admin_secret)
    for module in (sign_in, overview, records, organisations):
        module.add_pages(pages)
