"""The console in real Chromium, as operators use it and slip in it.

Most tests share one browser and one server with two workers, and each has an organisation of its own.
"""

import contextlib
import csv
import threading
import uuid
from urllib.parse import urlencode

import flask
import pytest
import requests
from playwright.sync_api import expect
from werkzeug.serving import make_server

from gateway import Gateway
from gateway.accounts import Accounts
from gateway.config import load_settings
from tests.support.backend import FakeBackend, Says, refuses
from tests.support.browser import chromium
from tests.support.server import Server, eventually, free_port

SECRET = "the-admin-secret"
FAULTS = ("overloaded", "locked", "hung")  # each is a back end, and a model on it


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def faulty():
    with contextlib.closing(FakeBackend()) as backend:
        yield backend


@pytest.fixture(scope="module")
def server(_shared_backend, faulty, tmp_path_factory):
    """A request to `small` costs 0.50, one to `large` 5.00."""
    config = f"""
        aliases = {{ quick = "small" }}
        backends.main = {{ url = "{_shared_backend.url}", mask = true }}
        models.small = {{ backends = ["main"], price = {{ input = 10000, output = 40000 }} }}
        models.large = {{ backends = ["main"], price = {{ input = 100000, output = 400000 }} }}
        backends.gone = {{ url = "http://127.0.0.1:{free_port()}/v1" }}
        models.void = {{ backends = ["gone"], price = {{ input = 1, output = 1 }} }}
        models.unpriced = {{ backends = ["main"] }}
    """
    for name in FAULTS:
        config += f"""
            backends.{name} = {{ url = "{faulty.url}", key = "a-backend-key", timeouts.first_token = 0.5 }}
            models.{name} = {{ backends = ["{name}"], price = {{ input = 1, output = 1 }} }}
        """
    folder = tmp_path_factory.mktemp("console")
    (path := folder / "gateway.toml").write_text(config)
    with Server(folder, GATEWAY_CONFIG=path, GATEWAY_ADMIN_SECRET=SECRET, WEB_CONCURRENCY=2).running() as up:
        yield up


@pytest.fixture(scope="module")
def admin(server):
    with contextlib.closing(Accounts(load_settings(None, server.environment))) as accounts:
        yield accounts.administration("cli")


@pytest.fixture
def name(admin):
    return admin.create_organisation(f"team {uuid.uuid4().hex[:8]}")["name"]


@pytest.fixture
def blank_page(browser):
    with contextlib.closing(browser.new_context()) as context:
        yield context.new_page()


@pytest.fixture
def visit(server):
    return lambda page, path, **query: page.goto(f"{server.url}/admin{path}?{urlencode(query)}")


@pytest.fixture
def page(blank_page, visit, name, backend):
    """Signed in, on the page of the test's organisation."""
    visit(blank_page, "/organisation", name=name)
    submit(blank_page, "Sign in", secret=SECRET)
    return blank_page


def filled(page, button, **fields):
    """The button, with its form unfolded and filled in."""
    button = page.get_by_role("button", name=button, exact=True, include_hidden=True)
    if (folded := page.locator("details:not([open])", has=button)).count():
        folded.locator("summary").press("Enter")
    for name, value in fields.items():
        page.locator("form", has=button).locator(f"[name={name}]").fill(value)
    return button


def submit(page, button, **fields):
    """By keyboard, which need not wait for a page that ignores the mouse after a form."""
    with page.expect_navigation():
        filled(page, button, **fields).press("Enter")


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.press("Enter")


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def rows(page, table):
    return [" ".join(text.split()) for text in page.locator(f"#{table} tbody tr").all_inner_texts()]


def slow_double_click(page, button):
    """The second click comes once the next page is there."""
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with page.expect_navigation():
        page.mouse.click(*place)
    page.mouse.click(*place)
    page.wait_for_timeout(200)


def quick_double_click(page, button):
    """The server gets the form twice, and the browser shows only the second answer."""

    def send_twice(route):
        route.fetch(max_redirects=0)
        route.continue_()

    page.route("**/admin/**", send_twice, times=1)
    with page.expect_navigation():
        button.click()


double_clicks = pytest.mark.parametrize("double_click", [slow_double_click, quick_double_click])


def test_from_sign_in_to_sign_out_with_scripts_off(browser, server, backend):
    page, name = browser.new_page(java_script_enabled=False), '../研究所 <b>"R&D"</b>//?#%2F {{ 1 }}'
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    page.goto(f"{server.url}/admin/organisations")
    submit(page, "Sign in", secret="a guess")
    expect(page.get_by_role("alert")).to_have_text("That is not the admin secret.")
    submit(page, "Sign in", secret=SECRET)
    submit(page, "Create", name=name)
    expect(page.locator("h1")).to_have_text(name)
    submit(page, "Add credit", amount="10", note=name)
    submit(page, "Go ahead anyway")
    page.reload()
    expect(page.locator("#ledger")).to_contain_text(name)
    submit(page, "Save limits", concurrency="2")
    organisation_page = page.url
    submit(page, "Create key", name="ci", models="small; larg*", expires="2999-01-01")
    key = page.locator("#new-key").inner_text()
    reply = server.post(key=key, model="small")
    own = server.get("/v1/usage", key).json()["organisation"]
    assert (own["name"], own["concurrency"], own["balance"]) == (name, 2, "9.50")

    follow(page, "Overview")
    expect(page.locator(".backends")).to_contain_text("generic · masked")
    follow(page, name)
    expect(page.locator("figcaption strong").nth(2)).to_have_text("0.50")
    assert page.locator(".bars path").first.bounding_box()["height"] > 100
    follow(page, "See the latest requests")
    expect(page.locator("tbody tr")).to_have_count(1)
    submit(page, "Find", id=f' "id": "{reply.json()["id"]}",')
    expect(page.locator(".facts")).to_contain_text(name)
    follow(page, "ci")
    submit(page, "Revoke for good")
    eventually(lambda: "revoked" in server.get("/v1/models", key).text)

    submit(page, "Sign out")
    page.goto(organisation_page)
    expect(page.locator("h1")).to_have_text("Sign in")
    assert all(address.startswith(f"{server.url}/admin") for address in fetched)
    assert not [complaint for complaint in complaints if "Content Security Policy" in complaint]
    page.close()


# What went wrong


@pytest.mark.parametrize(("model", "error"), [("overloaded", "503"), ("locked", "401"), ("hung", "in time")])
def test_a_back_ends_failure_shows_in_the_request_its_health_and_its_history(
    page, visit, server, admin, name, faulty, model, error
):
    scripts = refuses("Busy.", 503), refuses("Bad key.", 401), Says("Late.", before=threading.Event())
    faulty.script = scripts[FAULTS.index(model)]
    key = admin.create_key(name, name="nightly job")["key"]
    reply = server.post(key=key, model=f"{model}@{model}")
    visit(page, "/requests", id=reply.headers["request-id"])
    expect(page.locator("#why")).to_contain_text(reply.json()["error"]["message"])
    expect(page.locator(".facts")).to_contain_text(f"Model asked for{model}@{model}")
    expect(page.locator(".facts")).to_contain_text("nightly job")
    assert rows(page, "attempts")[0].startswith(model) and error in rows(page, "attempts")[0]

    def card():
        visit(page, "")
        return page.locator(".backends li", has=page.get_by_text(model, exact=True)).inner_text()

    eventually(lambda: "Since" in card())
    assert "failing" in (text := card()) and error in text
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    for _ in range(6):  # each on a new connection, which either worker may take
        assert error in requests.get(f"{server.url}/admin", cookies=cookies, timeout=60).text
    faulty.reset()
    eventually(lambda: server.post(key=key, model=model).ok)
    eventually(lambda: "Last outage ended" in card())
    assert "failing" not in card()
    follow(page, "Back ends")
    [outage] = [row for row in rows(page, "outages") if row.startswith(model)]
    assert error in outage and "not yet" not in outage


def test_a_refused_requests_id_leads_to_the_reasons(page, visit, server, admin, name):
    slow = admin.create_key(name, requests_per_minute=1)["key"]
    broke = admin.create_key(name, monthly_budget="0")["key"]
    replies = [server.post(key=key, model="small") for key in (slow, slow, broke, "sk-unknown")][1:]
    assert [reply.status_code for reply in replies] == [429, 402, 401]
    for reply, who in zip(replies, (name, name, "not known"), strict=True):

        def is_explained(reply=reply, who=who):
            visit(page, "/requests", id=reply.headers["request-id"])
            return any(who in row and f"({reply.status_code})" in row for row in rows(page, "refusals"))

        eventually(is_explained)
    visit(page, "/organisation", name=name)
    assert len(rows(page, "refusals")) == 2


def test_a_request_that_reached_no_back_end_leads_to_the_outage(page, visit, server):
    id = server.post(model="void").headers["request-id"]
    eventually(lambda: visit(page, "/requests", id=id) and "unreachable" in page.locator("main").inner_text())
    assert any(row.startswith("gone") for row in rows(page, "outages") + rows(page, "attempts"))


# Who spent what


def test_spending_by_key_user_and_session_with_the_top_spender_first(page, server, admin, name):
    busy, dear = (admin.create_key(name, name=key_name)["key"] for key_name in ("busy", "=dear"))
    for key, model, user, session in [
        *[(busy, "small", "ana", "monday")] * 2,
        (busy, "unpriced", "ana", "tuesday"),
        (dear, "large", "zoë", "friday"),
    ]:
        headers = {"X-Gateway-Session": session}
        assert server.post(key=key, model=model, headers=headers, metadata={"user_id": user}).ok
    with page.expect_navigation():
        page.locator("main").get_by_role("link", name="Spending").click()
    first, second = rows(page, "spending")
    assert "=dear" in first and "5.00 1 0" in first and "busy" in second and "1.00 + 1 unpriced 3" in second
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    exported = csv.DictReader(download.value.path().read_text().splitlines())
    assert [(row["key_name"], row["cost"]) for row in exported] == [("'=dear", "5.00"), ("busy", "1.00")]
    follow(page, "By user")
    assert "zoë 5.00" in rows(page, "spending")[0]
    follow(page, "Most requests")
    assert "ana 1.00" in rows(page, "spending")[0]
    follow(page, "ana")
    assert "monday 1.00" in rows(page, "spending")[0] and "tuesday no price" in rows(page, "spending")[1]
    follow(page, "See the latest requests")
    assert ["no price" in row for row in rows(page, "records")] == [True, False, False]
    follow(page, "Overview")
    follow(page, name)
    assert [row.split()[0] for row in rows(page, "usage")] == ["large", "small", "unpriced"]
    assert "no price" in rows(page, "usage")[2]


# Double clicks and reloads


@double_clicks
def test_a_double_click_suspends_and_another_resumes(page, admin, name, double_click):
    for button, state in (("Suspend", "suspended"), ("Resume", "active")):
        double_click(page, filled(page, button))
        assert admin.organisation(name)["state"] == state
        expect(page.locator("h1 + .badge")).to_have_text(state)
        page.wait_for_timeout(500)


@double_clicks
def test_a_double_click_makes_one_key_and_shows_it(page, server, admin, name, double_click):
    double_click(page, filled(page, "Create key", name="ci"))
    key = page.locator("#new-key").inner_text()
    page.reload()
    assert server.get("/v1/models", key).ok and len(admin.list_keys(name)) == 1


@double_clicks
def test_a_double_click_or_a_reload_rotates_once(page, visit, server, admin, name, double_click):
    old = admin.create_key(name)
    visit(page, "/key", id=old["id"])
    double_click(page, filled(page, "Replace the secret"))
    key = page.locator("#new-key").inner_text()
    page.reload()
    assert server.get("/v1/models", key).ok and server.get("/v1/models", old["key"]).status_code == 401


def test_other_forms_that_arrive_twice_succeed_once(page, admin, name):
    admin.add_credit(name, 10)
    quick_double_click(page, filled(page, "Add credit", amount="-6"))
    expect(page.locator("#balance")).to_have_text("4.00")
    expect(page.get_by_role("status")).to_contain_text("The credit is entered")
    quick_double_click(page, filled(page, "Rename", name=f"{name} renamed"))
    expect(page.get_by_role("status")).to_contain_text("is renamed")
    follow(page, "Organisations")
    quick_double_click(page, filled(page, "Create", name=f"{name} too"))
    expect(page.get_by_role("status")).to_contain_text("is made")


def test_the_answer_to_a_form_ignores_the_mouse_at_first(page):
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    submit(page, "Save limits")
    box = filled(page, "Suspend").bounding_box()
    under_the_mouse = f"document.elementFromPoint({box['x'] + 5}, {box['y'] + 5}).tagName"
    assert page.evaluate(under_the_mouse) != "BUTTON"
    page.evaluate("document.getAnimations().forEach(each => { each.currentTime = 600 })")
    assert page.evaluate(under_the_mouse) == "BUTTON"


# Slips in what is typed


def test_models_that_match_nothing_are_pointed_out(page, admin, name):
    for typed, advice in {
        "all": "“all” matches no model. Leave the field blank",
        "large, smal": "“smal” matches no model. Did you mean small?",
        "LARGE": "Did you mean large?",
        "quick": "It is an alias, and a key needs the model's own id, small.",
        "gpt*": "The models are hung, large,",
    }.items():
        submit(page, "Create key", models=typed)
        expect(page.get_by_role("alert")).to_contain_text(advice)
    submit(page, "Go ahead anyway", models="another-slip")
    assert not admin.list_keys(name)
    submit(page, "Go ahead anyway")
    assert [key["models"] for key in admin.list_keys(name)] == [["another-slip"]]


def test_funds_get_a_warning_about_prices_and_prepaid_has_a_way_back(page, server, admin, name):
    key, before = admin.create_key(name)["key"], admin.organisation(name)
    for button, field in (
        ("Save limits", "monthly_budget"),
        ("Create key", "monthly_budget"),
        ("Add credit", "amount"),
    ):
        submit(page, button, **{field: "20"})
        expect(page.get_by_role("alert")).to_contain_text("There is no price for unpriced.")
    assert admin.organisation(name) == before and len(admin.list_keys(name)) == 1
    submit(page, "Go ahead anyway")
    expect(page.locator("p.warning")).to_contain_text("There is no price for unpriced.")
    assert server.post(key=key, model="unpriced").status_code == 403
    submit(page, "Add credit", amount="-200")
    expect(page.get_by_role("alert")).to_contain_text("This leaves none")
    admin.add_credit(name, 5)
    submit(page, "Write off the credit")
    expect(page.get_by_role("alert")).to_contain_text("Credit was entered after you opened this page")
    submit(page, "Go ahead anyway")
    expect(page.locator("#balance")).to_have_text("not prepaid")
    eventually(lambda: server.post(key=key, model="unpriced").ok)  # the other worker knows within 2 s


def test_separators_in_amounts_are_named(page, admin, name):
    before = admin.organisation(name)
    for button, field in (("Add credit", "amount"), ("Save limits", "monthly_budget")):
        for typed, message in {"1,000": "comma", "10,50": "comma", "1.000": "separator"}.items():
            submit(page, button, **{field: typed})
            expect(page.locator(".field-problem")).to_contain_text(message)
            expect(page.locator("[aria-invalid]")).to_have_value(typed)
    assert admin.organisation(name) == before


# Old tabs, ended sessions and outages


def test_an_old_tab_keeps_what_others_set_or_reports_the_conflict(page, admin, name):
    admin.update_organisation(name, monthly_budget="50")
    submit(page, "Save limits", concurrency="3")
    assert [admin.organisation(name)[limit] for limit in ("monthly_budget", "concurrency")] == ["50.00", 3]
    admin.update_organisation(name, concurrency=4, requests_per_minute=9)
    submit(page, "Save limits", concurrency="5")
    expect(page.locator(".field-problem")).to_contain_text("changed to 4 in the meantime")
    assert admin.organisation(name)["concurrency"] == 4
    submit(page, "Save limits")
    assert [admin.organisation(name)[limit] for limit in ("concurrency", "requests_per_minute")] == [5, 9]


def test_an_old_tab_follows_its_organisation_through_a_rename(page, admin, name):
    old_tab = second_tab(page)
    submit(page, "Rename", name=f"{name} ltd")
    admin.create_organisation(name)
    submit(old_tab, "Suspend")
    assert [admin.organisation(each)["state"] for each in (name, f"{name} ltd")] == ["active", "suspended"]


def test_a_key_is_edited_and_the_log_says_how(page, admin, name):
    id = admin.create_key(name, name="ana", expires="2999-01-01T12:30Z", models=["small"])["id"]
    page.reload()
    follow(page, "ana")
    admin.update_key(id, monthly_budget="7")
    submit(page, "Save key", name="Ana B", concurrency="2")
    expected = {"name": "Ana B", "concurrency": 2, "monthly_budget": "7.00"}
    assert (expected | {"expires_at": "2999-01-01T12:30:00Z"}).items() <= admin.key(id).items()
    follow(page, "Changes")
    ours, theirs, *_ = rows(page, "changes")
    assert f"{name} Key changed Ana B console" in ours and "name: ana → Ana B" in ours
    assert "cli monthly budget: none → 7.00" in theirs


@pytest.mark.parametrize("signed_in_again", [False, True])
def test_a_form_sent_after_the_session_ended_comes_back_as_typed(page, admin, name, signed_in_again):
    other_tab = second_tab(page)
    submit(other_tab, "Sign out")
    if signed_in_again:
        submit(other_tab, "Sign in", secret=SECRET)
    submit(page, "Create key", name='Zoë "ci"', models="small")
    if not signed_in_again:
        submit(page, "Sign in", secret="a slip")
        submit(page, "Sign in", secret=SECRET)
    expect(page.locator("#key [name=name]")).to_have_value('Zoë "ci"')
    assert not admin.list_keys(name)
    submit(page, "Create key")
    assert [(key["name"], key["models"]) for key in admin.list_keys(name)] == [('Zoë "ci"', ["small"])]


def test_an_older_tab_signs_out(page):
    newer, oldest = second_tab(page), second_tab(page)
    submit(newer, "Sign out")
    submit(newer, "Sign in", secret=SECRET)
    for tab in (page, oldest):
        submit(tab, "Sign out")
        expect(tab.locator("h1")).to_have_text("Sign in")
    newer.reload()
    expect(newer.locator("h1")).to_have_text("Sign in")


def test_a_form_sent_again_after_a_503_is_acted_on_once(blank_page, serve, postgres):
    page, server = blank_page, serve(GATEWAY_ADMIN_SECRET=SECRET, DATABASE_URL=postgres.new_database())
    page.goto(f"{server.url}/admin/organisations")
    submit(page, "Sign in", secret=SECRET)
    submit(page, "Create", name="Acme")
    submit(page, "Add credit", amount="12.50")
    expect(page.get_by_role("alert")).to_contain_text("No model has a price")
    postgres.stop()
    try:
        submit(page, "Go ahead anyway")
    finally:
        postgres.start()
    expect(page.get_by_role("alert")).to_contain_text("cannot reach its database")
    assert str(postgres.port) not in page.content()
    quick_double_click(page, filled(page, "Send the form again"))
    expect(page.locator("#balance")).to_have_text("12.50")


# Finding and reading


def test_look_alike_names_are_refused_and_a_search_ignores_accents(page):
    follow(page, "Organisations")
    submit(page, "Create", name="São Paulo")
    follow(page, "Organisations")
    for twin in ("São  Paulo", "Sa\u0303o Paulo", "são\u00a0paulo"):
        submit(page, "Create", name=twin)
        expect(page.get_by_role("alert")).to_contain_text("already exists")
    submit(page, "Search", search="sao")
    expect(page.locator("td.name")).to_have_text(["São Paulo"])


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_no_name_is_cut_and_no_column_is_out_of_sight(page, visit, server, admin, name, width):
    long = f"{name} {'W' * 150} east"
    admin.update_organisation(name, name=long)
    key = admin.create_key(long, name=long)
    reply = server.post(key=key["key"], model="small", headers={"X-Gateway-User": "u" * 150})
    page.set_viewport_size({"width": width, "height": 700})
    overflowing = """[...document.querySelectorAll('html, main *:not(svg, svg *, input, .scale *)')]
        .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 10)
        .map(each => each.outerHTML)"""
    for path, query in [
        *((path, {}) for path in ("", "/requests", "/organisations", "/changes")),
        ("/spending", {"by": "session", "organisation": long}),
        ("/requests", {"id": reply.headers["request-id"]}),
        ("/organisation", {"name": long}),
        ("/key", {"id": key["id"]}),
    ]:
        visit(page, path, **query)
        assert long in page.locator("main").inner_text() and not page.evaluate(overflowing), path


# Behind a host app's login


def test_behind_the_hosts_own_login(blank_page, backend, tmp_path):
    app, page = flask.Flask("host"), blank_page
    app.secret_key = "the host's"

    @app.get("/login")
    def login():
        flask.session["is_operator"] = True
        return flask.redirect(flask.request.args["next"])

    def authorise():
        return "is_operator" in flask.session or flask.redirect(
            flask.url_for("login", next=flask.request.url)
        )

    config = {"backends": {"main": {"url": backend.url}}, "database_url": f"sqlite:///{tmp_path}/host.db"}
    with contextlib.ExitStack() as stack:
        gateway = stack.enter_context(contextlib.closing(Gateway(config, authorise_console=authorise)))
        gateway.init_app(app, url_prefix="/llm")
        host = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=host.serve_forever, args=(0.02,)).start()
        stack.callback(host.shutdown)

        page.goto(f"http://127.0.0.1:{host.port}/llm/admin/organisations")
        expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
        page.context.clear_cookies(name="session")
        submit(page, "Create", name="Acme")
        expect(page.get_by_role("alert")).to_contain_text("your session had ended")
        submit(page, "Create")
        expect(page.locator("h1")).to_have_text("Acme")

        button = '<button name="form" value="suspend">Win a prize</button>'
        forged = f'<form method="post" action="{page.url}">{button}</form>'
        page.goto("about:blank")
        page.set_content(forged)
        submit(page, "Win a prize")
        expect(page.get_by_role("alert")).to_contain_text("did not come from this console")
