"""Real Chromium, kept off the network."""

import contextlib

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium():
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=path, args=_OFFLINE)) as browser,
    ):
        yield browser
