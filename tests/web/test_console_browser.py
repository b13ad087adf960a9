"""An operator's day in real Chromium, with scripts off, against two workers."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program
from tests.support.server import eventually

SECRET = "the-admin-secret"
NAME = '../研究所 <b>"R&D"</b>//?#%2F {{ 1 }}'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser.new_page(java_script_enabled=False)
        browser.close()


def submit(page, button, **fields):
    form = page.locator("form", has=page.get_by_role("button", name=button, exact=True))
    for name, value in fields.items():
        form.locator(f"[name={name}]").fill(value)
    with page.expect_navigation():
        form.get_by_role("button", name=button, exact=True).click()


def test_from_sign_in_to_sign_out(page, serve, backend):
    config = f"""
        [backends.main]
        url = "{backend.url}"
        mask = true
        [models.small]
        backends = ["main"]
        price = {{ input = 10000, output = 40000 }}
    """
    server = serve(config, GATEWAY_ADMIN_SECRET=SECRET, WEB_CONCURRENCY=2)
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    page.goto(f"{server.url}/admin/organisations")
    submit(page, "Sign in", secret="a guess")
    expect(page.get_by_role("alert")).to_have_text("That is not the admin secret.")
    submit(page, "Sign in", secret=SECRET)
    submit(page, "Create", name=NAME)
    expect(page.locator("h1")).to_have_text(NAME)

    submit(page, "Add credit", amount="ten", note=NAME)
    expect(page.locator("#credit")).to_contain_text("'ten' is not an amount")
    submit(page, "Add credit", amount="10")
    page.reload()
    expect(page.locator("#balance")).to_have_text("10.00")
    expect(page.locator("#ledger")).to_contain_text(NAME)
    submit(page, "Save limits", concurrency="2")

    submit(page, "Create key", name="ci", models="small, other*", expires="2999-01-01")
    key = page.locator("#new-key").inner_text()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("came twice")
    assert key not in page.content()
    expect(page.locator("#revocation tbody tr")).to_have_count(1)
    organisation_page, reply = page.url, server.post(key=key)
    own = server.get("/v1/usage", key).json()["organisation"]
    assert (own["name"], own["concurrency"], own["balance"]) == (NAME, 2, "9.50")

    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".backends")).to_contain_text("generic · masked")
    expect(page.locator("figcaption strong").nth(2)).to_have_text("0.50")
    assert page.locator(".bars path").first.bounding_box()["height"] > 100
    page.get_by_role("link", name=NAME).click()
    expect(page.locator(".legend")).to_contain_text("small")
    page.get_by_role("link", name="See the latest requests").click()
    expect(page.locator("tbody tr")).to_contain_text([reply.headers["request-id"]])
    submit(page, "Find", id=reply.json()["id"])
    expect(page.locator(".facts")).to_contain_text(NAME)

    page.set_viewport_size({"width": 360, "height": 700})
    for address in (page.url, f"{server.url}/admin", f"{server.url}/admin/requests", organisation_page):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address

    submit(page, "Suspend")
    assert "suspended" in server.post(key=key).text
    submit(page, "Resume")
    eventually(lambda: server.post(key=key).ok)
    page.get_by_text("Revoke…").click()
    submit(page, "Revoke for good")
    eventually(lambda: "revoked" in server.get("/v1/models", key).text)

    submit(page, "Sign out")
    page.goto(organisation_page)
    expect(page.locator("h1")).to_have_text("Sign in")
    assert all(address.startswith(f"{server.url}/admin") for address in fetched)
    assert not [complaint for complaint in complaints if "Content Security Policy" in complaint]
