"""Makes docs/console.png from generated data: python -m scripts.console_screenshot"""

import contextlib
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page

from bench import history
from gateway.accounts import Accounts
from gateway.config import load_settings
from tests.support.backend import FakeBackend, refuses
from tests.support.browser import chromium
from tests.support.server import ROOT, Server, eventually

_SECRET = "the-demo-operator"
_ORGANISATIONS = [f"demo-{name}" for name in ("alpha", "beta", "gamma", "delta", "epsilon", "zeta")]
_CONFIG = """
    backends.local = {{ url = "{good}", kind = "vllm" }}
    backends.rented = {{ url = "{good}", mask = true }}
    backends.spare = {{ url = "{failing}" }}
    models.large = {{ backends = ["local", "rented"], price = {{ input = 1, output = 4 }} }}
    models.medium = {{ backends = ["local"], price = {{ input = 0.5, output = 2 }} }}
    models.small = {{ backends = ["spare"], price = {{ input = 0.25, output = 1 }} }}
"""


@contextlib.contextmanager
def demo() -> Iterator[tuple[Server, Page]]:
    """A gateway with a week of usage and a failing back end, and a browser signed in to its console."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        good, failing = (stack.enter_context(contextlib.closing(FakeBackend())) for _ in range(2))
        failing.script = refuses("The model is loading.", 503)
        (config := folder / "gateway.toml").write_text(_CONFIG.format(good=good.url, failing=failing.url))
        server = Server(folder, GATEWAY_CONFIG=config, GATEWAY_ADMIN_SECRET=_SECRET)
        stack.enter_context(server.running())
        with contextlib.closing(Accounts(load_settings(None, server.environment))) as accounts:
            history.fill(accounts, random.Random(1), _ORGANISATIONS, 40_000, days=7)
            server.post(model="small", key=accounts.administration("cli").create_key("demo-beta")["key"])
            eventually(accounts.outages.history)
        page = stack.enter_context(chromium()).new_page(viewport={"width": 1280, "height": 800})
        page.goto(f"{server.url}/admin?period=7d")
        page.get_by_label("Admin secret").fill(_SECRET)
        with page.expect_navigation():
            page.get_by_role("button").click()
        yield server, page


if __name__ == "__main__":
    with demo() as (_, overview):
        overview.screenshot(path=ROOT / "docs/console.png", full_page=True)
