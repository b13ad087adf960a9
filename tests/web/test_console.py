"""The console's guards, forms and figures, mounted in a host app. test_console_browser.py uses Chromium."""

import contextlib
import html
import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import Flask, abort, redirect

from gateway import Gateway
from gateway.accounts import clock, reports
from gateway.accounts.entries import AdmissionRequest, Record, Settlement
from gateway.errors import ClientLeft
from gateway.money import UNIT
from gateway.relay.request_info import RequestInfo
from gateway.web.console import charts, figures, overview
from tests.support.server import clean_environment

SECRET = "the-admin-secret"
ACME = "/organisation?name=Acme"


def token_in(text):
    return re.search('name="token" value="(.*?)"', text)[1]


def words(response):
    return " ".join(html.unescape(re.sub("<.*?>", " ", response.text, flags=re.DOTALL)).split())


class Operator:
    def __init__(self, app, root="/llm/admin", **headers):
        self.client, self.root, self._headers = app.test_client(), root, headers

    def get(self, path=""):
        return self.client.get(self.root + path, headers=self._headers)

    def token(self, path="/organisations"):
        return token_in(self.get(path).text)

    def post(self, path, **fields):
        fields = fields if "token" in fields else fields | {"token": self.token(path)}
        return self.client.post(
            self.root + path, data={"page_id": fields["token"]} | fields, headers=self._headers
        )

    def sign_in(self, secret=SECRET):
        return self.post("/sign-in", secret=secret)

    @property
    def is_signed_in(self):
        return self.get().status_code == 200

    def take_session_of(self, other):
        cookie = other.client.get_cookie("gateway_session", path=other.root)
        self.client.set_cookie(cookie.key, cookie.value, path=self.root)


@pytest.fixture
def mount(backend, tmp_path):
    with contextlib.ExitStack() as stack:

        def mount(app=None, name="llm", authorise_console=None, **settings):
            config = {"backends": {"main": {"url": backend.url}}, "admin_secret": SECRET}
            config["models"] = {"small": {"backends": ["main"], "price": {"input": 1, "output": 1}}}
            config["database_url"] = f"sqlite:///{tmp_path}/{name}.db"
            app = app or Flask("host")
            gateway = Gateway(config | settings, name=name, authorise_console=authorise_console)
            stack.callback(gateway.close)
            gateway.init_app(app, url_prefix=name)
            return app

        yield mount


@pytest.fixture
def app(mount, request):
    """On SQLite, or on each kind of database for a test that names `database_url`."""
    if "database_url" in request.fixturenames:
        return mount(database_url=request.getfixturevalue("database_url"))
    return mount()


@pytest.fixture
def accounts(app):
    accounts = app.extensions["llm"].accounts
    accounts.administration("python").create_organisation("Acme")
    return accounts


@pytest.fixture
def operator(app, accounts):
    operator = Operator(app)
    operator.sign_in()
    return operator


def add_record(accounts, organisation="Acme", model="small", ago=0, outcome="ok", **figures):
    started_at = clock.now() - ago
    id = clock.new_generation_id(started_at)
    request = {"id": id, "started_at": started_at, "organisation": organisation, "model": model}
    request |= {"key_id": "host", "backend": "main", "dialect": "messages"}
    accounts.meter.admit(AdmissionRequest(**request, price=None, prompt_tokens=0, max_tokens=1))
    accounts.meter.settle(Settlement(id, organisation, Record(**request, outcome=outcome, **figures)))
    return id


def test_without_a_secret_it_is_absent_and_not_even_imported(gateway, backend):
    assert gateway.get("/admin").status_code == gateway.get("/admin/sign-in").status_code == 404
    program = "import sys, wsgi; print(*sys.modules)"
    environment = clean_environment(GATEWAY_BACKEND_URL=backend.url)
    loaded = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split()
    assert "gateway.web.blueprint" in loaded
    assert not {"gateway.web.console", "prometheus_client", "apispec"} & set(loaded)


def test_every_page_needs_a_session_and_every_form_a_token(app, operator, accounts):
    stranger, colleague = Operator(app), Operator(app)
    colleague.sign_in()
    rules = [rule for rule in app.url_map.iter_rules() if ".console_" in rule.endpoint]
    assert len(rules) == 12
    for rule in rules:
        path = rule.rule.removeprefix(operator.root)
        if path not in ("/sign-in", "/sign-out", "/console.css"):
            assert stranger.get(path).location.startswith("/llm/admin/sign-in")
        if "POST" in rule.methods:
            for token in ("", "made.up.token", stranger.token("/sign-in")):
                assert operator.post(path, token=token, secret=SECRET, name="New").status_code == 403
    for sender in (stranger, operator):
        answer = sender.post("/organisations", token=colleague.token(), form="new", name="New")
        assert "draft=" in answer.location
    assert [view["name"] for view in accounts.reports.organisations()] == ["Acme"]


@pytest.mark.parametrize(
    ("answer", "status"),
    [(True, 200), (False, 403), (None, 403), (redirect("/login"), 302), (("Forbidden", 403), 500)],
)
def test_only_true_from_the_host_opens_the_console(mount, answer, status):
    visitor = Operator(mount(authorise_console=lambda: answer))
    assert visitor.get().status_code == visitor.get("/spending.csv").status_code == status
    assert visitor.get("/sign-in").status_code == 404


def test_behind_the_hosts_login_forms_still_need_their_token(mount):
    is_operator = True
    app = mount(authorise_console=lambda: is_operator or abort(401))
    app.register_error_handler(401, lambda error: ("the host's page", 401))
    operator, colleague = Operator(app), Operator(app)
    token, new = operator.token(), {"form": "new", "name": "New"}
    assert operator.post("/organisations", token="", **new).status_code == 403
    assert "draft=" in operator.post("/organisations", token=colleague.token(), **new).location
    is_operator = False
    assert operator.get().text == "the host's page"
    assert "draft=" in operator.post("/organisations", token=token, **new).location
    assert not app.extensions["llm"].accounts.reports.organisations()


def test_a_key_is_shown_again_only_to_the_second_half_of_a_double_click(operator, accounts, monkeypatch):
    token = operator.token()
    first, second = (operator.post(ACME, token=token, form="key").text for _ in range(2))
    assert re.search("sk-gw-[0-9a-f]+", first)[0] in second
    later = clock.now() + 2 * clock.MINUTE
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "done=repeated" in operator.post(ACME, token=token, form="key").location
    assert len(accounts.reports.keys()) == 1


@pytest.mark.parametrize(
    ("then", "destination"),
    [("/llm/admin/requests?id=1", "/llm/admin/requests?id=1"), ("//elsewhere.invalid", "/llm/admin")],
)
def test_sign_in_leads_on_only_within_the_console(app, then, destination):
    assert Operator(app).post(f"/sign-in?then={then}", secret=SECRET).location == destination


@pytest.mark.parametrize(("scheme", "is_secure"), [("http", False), ("https", True)])
def test_cookies_stay_with_the_console(app, scheme, is_secure):
    operator = Operator(app, **{"X-Forwarded-Proto": scheme})
    operator.sign_in()
    for name in ("gateway_session", "gateway_browser"):
        cookie = operator.client.get_cookie(name, path="/llm/admin")
        assert (cookie.http_only, cookie.same_site, cookie.secure) == (True, "Lax", is_secure)


def test_a_session_and_its_forms_work_on_another_instance_until_sign_out(operator, mount):
    elsewhere = Operator(mount())
    elsewhere.take_session_of(operator)
    assert (
        "done=created"
        in elsewhere.post("/organisations", token=operator.token(), form="new", name="New").location
    )
    operator.post("/sign-out", token=operator.token())
    assert not operator.is_signed_in and not elsewhere.is_signed_in


def test_a_session_ends_with_time_or_a_new_secret(operator, mount, monkeypatch):
    after_the_change = Operator(mount(admin_secret="another-admin-secret"))
    after_the_change.take_session_of(operator)
    assert operator.is_signed_in and not after_the_change.is_signed_in
    later = clock.now() + 13 * clock.HOUR
    monkeypatch.setattr(clock, "now", lambda: later)
    assert not operator.is_signed_in


def test_guesses_are_throttled_across_instances_but_lock_out_no_known_browser(
    database_url, app, operator, mount, monkeypatch
):
    now = clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    instances = [app, mount(database_url=database_url)]
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda at: Operator(instances[at % 2]).sign_in("wrong é").status_code, range(14))
    assert sorted(statuses) == [403] * 10 + [429] * 4
    refusal = Operator(app).sign_in()
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "60")
    assert operator.sign_in().status_code == 303
    now += clock.MINUTE
    assert Operator(app).sign_in().status_code == 303


def test_two_gateways_share_a_host_and_use_nothing_of_it(mount):
    app = Flask("host")
    app.register_error_handler(Exception, lambda error: ("the host's page", 418))
    app.jinja_options = {"variable_start_string": "[["}
    mount(mount(app), name="other", admin_secret="the-other-secret")
    first, second = Operator(app), Operator(app, "/other/admin")
    second.client = first.client
    first.sign_in()
    assert first.is_signed_in and second.sign_in().status_code == 403
    second.sign_in("the-other-secret")
    assert first.is_signed_in and "/llm/" not in second.get().text
    assert first.get("/organisation?name=Nobody").status_code == 404
    assert app.secret_key is None and "link" not in app.jinja_env.globals


def test_credit_is_added_once_however_often_the_form_arrives(database_url, app, operator, accounts):
    token = operator.token()

    def send(_):
        window = Operator(app)
        window.take_session_of(operator)
        return window.post(ACME, token=token, form="credit", amount="12.50").location.rpartition("=")[2]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(send, range(4))) == ["credit", "repeated", "repeated", "repeated"]
    assert accounts.reports.organisation("Acme")["balance"] == "12.50"
    operator.post(ACME, form="credit", amount="12.50")
    assert accounts.reports.organisation("Acme")["balance"] == "25.00"


def test_a_blank_limit_goes_back_to_the_default(operator, accounts):
    operator.post(ACME, form="limits", concurrency=" 3 ", requests_per_minute="70", monthly_budget="5")
    assert re.findall(r'type="text" name="\w+" value="(.+?)" ', operator.get(ACME).text)[1:3] == ["3", "70"]
    operator.post(ACME, form="limits", concurrency="", requests_per_minute="70", monthly_budget="5.00")
    view = accounts.reports.organisation("Acme")
    assert (view["concurrency"], view["requests_per_minute"], view["monthly_budget"]) == (8, 70, "5.00")


@pytest.mark.parametrize(
    ("path", "form", "fields", "message"),
    [
        ("/organisations", "new", {"name": "ACME"}, "already exists"),
        ("/organisations", "new", {"name": " "}, "needs a name"),
        ("/organisations", "new", {"name": "x" * 201}, "at most 200"),
        (ACME, "limits", {"concurrency": "1.5", "tokens_per_minute": "9"}, "Write a whole number"),
        (ACME, "limits", {"concurrency": "0"}, "Must be from 1"),
        (ACME, "credit", {"amount": "$5", "note": '"<kept>'}, "is not an amount"),
        (ACME, "credit", {"amount": "1,000"}, "has a comma"),
        (ACME, "credit", {"amount": "1.000"}, "write 1000 or 1.0000"),
        (ACME, "credit", {"amount": "1.000.000"}, "separator of thousands"),
        (ACME, "limits", {"tokens_per_minute": "10,000"}, "no separator"),
        (ACME, "rename", {"name": " "}, "needs a name"),
        (ACME, "key", {"models": "x" * 201}, "at most 200"),
        (ACME, "credit", {"amount": "NaN"}, "is not an amount"),
        (ACME, "credit", {"note": "no amount"}, "Write an amount"),
        (ACME, "key", {"expires": "2001-01-01", "name": "ci"}, "already passed"),
        (ACME, "key", {"models": ","}, "Name a model"),
    ],
)
def test_bad_input_is_explained_and_kept(operator, accounts, path, form, fields, message):
    before, token = accounts.reports.organisations(), operator.token()
    for _ in ("sent", "reloaded"):
        refusal = operator.post(path, token=token, form=form, **fields)
        assert refusal.status_code == 400 and message in words(refusal)
    shown = [
        (n, html.unescape(value)) for n, value in re.findall(r'name="(\w+)" value="(.*?)"', refusal.text)
    ]
    assert set(fields.items()) <= set(shown)
    assert accounts.reports.organisations() == before and not accounts.reports.keys()


def test_bad_addresses_and_large_forms_get_a_page(database_url, operator):
    for path, status in {
        "?period=ever": 400,
        "?model=%00": 400,
        "?organisation=Nobody": 404,
        "/requests?before=%00": 400,
        "/requests?id=%E5%90%8D": 404,
        "/requests?organisation=Nobody": 404,
        "/organisations?search=%00": 400,
        "/organisation": 404,
        "/key?id=%00": 404,
        "/requests?id=" + "f" * 28: 404,
        "/changes?before=" + "9" * 30: 400,
        "/spending?page=0": 400,
        "/spending?last=9999-12-31": 400,
        "/spending?first=2027-02-01&last=2027-01-01": 400,
        "/spending?key=nothing": 404,
        "/spending?page=9&endpoint=x&_method=y&draft=z": 200,
    }.items():
        response = operator.get(path)
        assert (response.status_code, response.mimetype) == (status, "text/html"), path
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert operator.post(ACME, form="credit", amount="1", note="x" * 20_000).status_code == 413
    unmeasured = {"input_stream": io.BytesIO(b"secret=x"), "headers": {"Transfer-Encoding": "chunked"}}
    assert operator.client.post("/llm/admin/sign-in", **unmeasured).status_code == 413


def test_the_overview_adds_up_by_period_organisation_and_model(database_url, operator, accounts, monkeypatch):
    assert "No requests in the last 24 hours" in words(operator.get())
    tokens = {"input_tokens": 100, "cached_tokens": 300, "output_tokens": 50, "cost": 2 * UNIT}
    add_record(accounts, **tokens, first_token_ms=100, duration_ms=1000)
    add_record(accounts, **tokens, first_token_ms=300, duration_ms=2000, model="large", ago=2 * clock.HOUR)
    add_record(accounts, outcome="error", duration_ms=90_000)
    for number in range(6):
        accounts.administration("python").create_organisation(f"team {number}")
        add_record(accounts, f"team {number}", ago=3 * clock.DAY)

    today, week = words(operator.get()), words(operator.get("?period=7d"))
    assert "Acme 3 1 900 4.00 75% 200 ms 1.5 s Total 3 1 900" in today and "team" not in today
    assert "Acme team 0 team 1 team 2 team 3 All others" in week and "All others: 2" in week
    assert "Total 9 1 900" in week
    monkeypatch.setattr(overview, "_LISTED", 1)
    assert "1.5 s Total, with those not listed 9 1 900" in words(operator.get("?period=30d"))
    monkeypatch.undo()
    by_model = words(operator.get("?period=90d&by=model&organisation=acme"))
    assert "small 2 1 450 2.00 75% 100 ms 1 s large 1 0 450 2.00 75% 300 ms 2 s Total" in by_model


def test_pages_of_requests_miss_none_and_repeat_none(database_url, operator, accounts, monkeypatch):
    monkeypatch.setattr(reports, "_SEARCHED_AT_ONCE", 7)
    outcomes = ["error" if at in (0, 7, 8, 54) else "ok" for at in range(55)]
    ids = [
        add_record(accounts, ago=at * clock.MINUTE, outcome=outcome) for at, outcome in enumerate(outcomes)
    ]

    def listed(path):
        text = operator.get(path).text
        older = re.search('rel="next" href="/llm/admin(.*?)"', text)
        return re.findall(r"requests\?id=(\w+)", text) + (listed(html.unescape(older[1])) if older else [])

    assert listed("/requests") == listed("/requests?model=small&organisation=Acme") == ids
    assert listed("/requests?failed=1") == [ids[0], ids[7], ids[8], ids[54]]
    assert listed("/requests?model=large") == []


def test_organisations_are_found_by_any_part_of_their_name(database_url, operator, accounts):
    accounts.administration("python").create_organisation("100% Café")
    for search in ("%25", "CAFÉ"):
        page = words(operator.get(f"/organisations?search={search}"))
        assert "100% Café" in page and "Acme" not in page


@pytest.mark.parametrize(
    ("first_token_ms", "duration_ms", "is_failing"),
    [(None, 90_000, True), (None, 900, False), (5, 90_000, False)],
)
def test_a_back_end_is_failing_if_a_client_gave_up_on_its_silence(
    app, operator, accounts, first_token_ms, duration_ms, is_failing
):
    info, times = (
        RequestInfo.now("/v1/messages"),
        {"first_token_ms": first_token_ms, "duration_ms": duration_ms},
    )
    record = Record(info.id, 0, "Acme", "host", "small", "main", "messages", outcome="client_left", **times)
    app.extensions["llm"].telemetry.report(info, None, ClientLeft(), record)
    accounts.outages.flush()
    assert ("main failing" in words(operator.get())) == is_failing


def test_bars_are_stacked_and_lines_break_where_nothing_was_answered():
    sums = reports.Sums(requests=2, answered=1, duration_ms=500)
    nothing = reports.Sums()
    series = [
        charts.Series("a", "a", [sums, sums, nothing, sums]),
        charts.Series("b", "b", [sums, *[nothing] * 3]),
    ]
    bars, *_, lines = (charts.draw(m, series, range(0, 4 * clock.HOUR, clock.HOUR)) for m in charts.MEASURES)
    assert bars.scale == ["4", "2", "0"] and dict(bars.paths)["b"] == "M0.12 50.00v-50.00h0.76v50.00z"
    assert lines.paths[:2] == [("a", "M0.5 0.00L1.5 0.00M3.5 0.00"), ("a dots", "M3.5 0.00h0")]


def test_figures_neither_hide_small_amounts_nor_use_exponents():
    assert [figures.short(n) for n in (0, 0.00002, 999, 999_999, 12_345)] == [
        "0",
        "0.00002",
        "999",
        "1M",
        "12.3k",
    ]
    assert [figures.money(a) for a in ("0.00", "-0.000000012", "1250.5")] == [
        "0.00",
        "-0.000000012",
        "1,250.50",
    ]
    assert [figures.duration(ms) for ms in (0, 999.7, 61_000)] == ["0 ms", "1 s", "61 s"]
