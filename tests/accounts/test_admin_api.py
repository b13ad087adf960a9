"""The admin API and the Python API, used as a SaaS would."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import requests
from flask import Flask
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from gateway import Gateway, usage_recorded
from gateway.web.admin import secret
from gateway.web.admin.operations import OPERATIONS
from tests.support.server import HELLO, KEY, ROOT, eventually
from tests.web.test_openapi import closed

SECRET = "an-admin-secret-for-tests"
AUTHORISED = {"authorization": f"Bearer {SECRET}"}


class AdminClient:
    """Checks every reply against the OpenAPI document."""

    def __init__(self, gateway):
        self._url, self.used = gateway.url, set()
        self.document = requests.get(f"{gateway.url}/admin/api/openapi.json").json()

    def __call__(self, request, body=None, status=None, **headers):
        method, path = request.split(" ")
        response = requests.request(
            method, f"{self._url}/admin/api{path}", json=body, headers=AUTHORISED | headers
        )
        assert response.status_code == status if status else response.ok, response.text
        [operation] = (
            methods[method.lower()]
            for template, methods in self.document["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path.partition("?")[0])
        )
        self.used.add(operation["operationId"])
        schema = operation["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
        Draft202012Validator(closed(schema | {"components": self.document["components"]})).validate(
            response.json()
        )
        return response.json()

    def rows(self, path):
        """Of all pages, asked for two at a time."""
        page = {"next": f"{path}{'&' if '?' in path else '?'}limit=2"}
        rows = []
        while page["next"]:
            page = self(f"GET {page['next'].removeprefix('/admin/api')}")
            rows += page["data"]
        return rows


def test_a_saas_from_sign_up_to_invoice(priced):
    gateway = priced(GATEWAY_ADMIN_SECRET=SECRET, WEB_CONCURRENCY=3)
    api = AdminClient(gateway)
    validate(api.document)

    assert api("POST /organisations", {"name": "acme", "concurrency": 4}, 201)["balance"] is None
    api("POST /organisations", {"name": "ACME"}, 409)
    ann, again = (
        api("POST /organisations/acme/keys", {"name": "ann"}, 201, **{"idempotency-key": "k1"}) for _ in "12"
    )
    bob = api("POST /organisations/acme/keys", {"name": "bob", "monthly_budget": "0.005"}, 201)
    assert ann == again

    def webhook(amount, status=None):
        return api(
            "POST /organisations/acme/credit", {"amount": amount}, status, **{"idempotency-key": "invoice-7"}
        )

    with ThreadPoolExecutor(2) as deliveries:
        assert {paid["balance"] for paid in deliveries.map(webhook, ["12.50", 12.5])} == {"12.50"}
    webhook("99", 409)

    responses = [gateway.post(key=key["key"]) for key in (ann, ann, ann, bob, bob)]
    assert [response.status_code for response in responses] == [200, 200, 200, 200, 402]
    api("PATCH /organisations/acme", {"name": "Acme Ltd"})
    home = "/organisations/Acme%20Ltd"
    assert api(f"PATCH {home}/keys/{bob['id']}", {"monthly_budget": None})["monthly_budget"] is None
    bob, again = (api(f"POST {home}/keys/{bob['id']}/rotate", **{"idempotency-key": "r1"}) for _ in "12")
    assert bob == again
    assert gateway.post(key=bob["key"]).ok

    invoice = api.rows("/usage?organisation=Acme+Ltd&by=key&by=model&sort=cost&since=2020-01-01")
    assert [(row["key_name"], row["model"], row["cost"]) for row in invoice] == [
        ("ann", "small", "0.015"),
        ("bob", "small", "0.01"),
    ]
    assert api(f"GET {home}")["balance"] == "12.475"
    assert [entry["amount"] for entry in api.rows(f"{home}/credit")] == ["-0.005"] * 5 + ["12.50"]
    assert [record["key_name"] for record in api.rows("/records")] == ["bob"] * 2 + ["ann"] * 3
    assert api(f"GET /records/{responses[0].json()['id']}")["key_id"] == ann["id"]
    assert eventually(lambda: api.rows("/refusals")) == [
        {"organisation": "Acme Ltd", "reason": "billing", "count": 1}
    ]

    assert api(f"DELETE {home}/keys/{ann['id']}") == api(f"GET {home}/keys/{ann['id']}")
    assert not gateway.post(key=ann["key"]).ok
    eventually(lambda: gateway.post(key=ann["key"]).status_code == 401)
    assert [key["state"] for key in api.rows(f"{home}/keys")] == ["revoked", "active"]
    assert api(f"DELETE {home}/credit")["balance"] is None
    for name in "bcd":
        api("POST /organisations", {"name": name})
    assert [row["name"] for row in api.rows("/organisations")] == ["Acme Ltd", "b", "c", "d", "default"]
    assert [change["interface"] for change in api.rows("/changes?organisation=Acme+Ltd")] == ["api"] * 9
    assert api.used == {operation.id for operation in OPERATIONS}


def test_bad_requests_are_explained(priced):
    gateway = priced(GATEWAY_ADMIN_SECRET=SECRET)
    api = AdminClient(gateway)
    for request, body, field in [
        ("POST /organisations", {"name": "a", "concurrency": -1}, "concurrency"),
        ("POST /organisations", {"self": 1}, "name"),
        ("POST /organisations", {"name": ["a"]}, "name"),
        ("POST /organisations", {"name": "a\0"}, "name"),
        ("POST /organisations", {"name": "a", "\ud800": 1}, "\ufffd"),
        ("PATCH /organisations/default", {"organisation": "b"}, "organisation"),
        ("PATCH /organisations/default", {"suspended": []}, "suspended"),
        ("POST /organisations/default/credit", {"amount": "1,000"}, "amount"),
        ("POST /organisations/default/credit", {"amount": {}}, "amount"),
        ("POST /organisations/default/credit", None, "amount"),
        ("POST /organisations/default/keys", {"expires": "0001-01-01T00:00+10:00"}, "expires"),
        ("POST /organisations/default/keys", {"expires": "9999-12-31T23:59-10:00"}, "expires"),
        ("GET /usage?by=colour", None, "by"),
        ("GET /usage?org=default", None, "org"),
        ("GET /records?limit=0", None, "limit"),
        ("GET /records?before=%00", None, "before"),
        (f"GET /changes?before={10**30}", None, "before"),
    ]:
        assert field in api(request, body, 400)["error"]["fields"], request
    for missing in (
        "/organisations/a",
        "/organisations/Default",
        "/organisations/%00",
        "/records/%00",
        "/usage?key=k",
    ):
        api(f"GET {missing}", status=404)
    assert api("GET /usage?user=%00&session=%ff")["data"] == []
    url = f"{gateway.url}/admin/api/organisations"
    for body, status in (
        (b"[]", 400),
        (b"{", 400),
        (b"\xff", 400),
        (b"[" * 10**5, 400),
        (b" " * (2**20 + 1), 413),
    ):
        assert requests.post(url, body, headers=AUTHORISED).status_code == status
    assert requests.put(url, headers=AUTHORISED).headers["allow"] == "GET, POST"

    api("POST /organisations", {"name": (awkward := "default/keys")})
    api(f"GET /organisations/{quote(awkward, safe='')}", status=400)
    assert api(f"GET /organisations/-?name={awkward}")["name"] == awkward


@pytest.fixture
def mount(backend, tmp_path):
    with contextlib.ExitStack() as stack:

        def mount(**settings):
            config = {"backends": {"b": {"url": backend.url}}, "api_key": KEY}
            gateway = Gateway(config | {"database_url": f"sqlite:///{tmp_path}/gateway.db"} | settings)
            stack.callback(gateway.close)
            gateway.init_app(app := Flask("host"), url_prefix="/llm")
            return gateway, app.test_client()

        yield mount


def test_only_the_secret_opens_it_and_guessing_is_slowed(mount, monkeypatch):
    delays = []
    monkeypatch.setattr(secret, "sleep", delays.append)
    _, client = mount(admin_secret=SECRET)

    def status(token, address="192.0.2.1", method="GET", path="/organisations"):
        return client.open(
            f"/llm/admin/api{path}",
            method=method,
            headers={"authorization": f"Bearer {token}"},
            environ_base={"REMOTE_ADDR": address},
        ).status_code

    assert {status(token) for token in (KEY, "", "é", SECRET[:-1], SECRET + "x") * 2} == {401}
    assert (status(SECRET, "192.0.2.2"), delays) == (200, [])
    assert (status("guess"), status(SECRET), delays) == (401, 200, [1, 1])
    assert {status(KEY, method=each.method, path=each.path) for each in OPERATIONS} == {401}
    assert client.get("/llm/admin/api/nothing").json["error"]["type"] == "not_found_error"
    assert mount()[1].get("/llm/admin/api/organisations", headers=AUTHORISED).status_code == 404


def test_the_python_example_in_the_guide_runs(mount):
    gateway, client = mount(models={"small": {"price": {"input": 0, "output": 1000}}})
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/admin-api.md").read_text(), re.DOTALL)
    exec(example, made := {"gateway": gateway})
    gateway.admin.update_organisation("acme", name="Acme Ltd")
    announced = []
    with usage_recorded.connected_to(lambda _, record: announced.append(record), gateway):
        client.post("/llm/v1/messages", json={"messages": HELLO}, headers={"x-api-key": made["key"]})
    assert announced == list(gateway.admin.records(organisation="Acme Ltd"))
    assert [(record["key_name"], record["cost"]) for record in announced] == [("production", "0.005")]
    assert {change["interface"] for change in gateway.admin.changes("Acme Ltd")} == {"python"}


def test_the_python_api_works_on_the_current_app(backend, tmp_path):
    apps = [Flask(name) for name in "ab"]
    with contextlib.closing(Gateway()) as gateway:
        for app in apps:
            (file := tmp_path / f"{app.name}.toml").write_text(f'database_url = "sqlite:///{file}.db"')
            app.config.update(GATEWAY_BACKEND_URL=backend.url, GATEWAY_CONFIG=str(file))
            gateway.init_app(app)
            with app.app_context():
                gateway.admin.create_organisation(app.name)
                assert [row["name"] for row in gateway.admin.list_organisations()] == [app.name]
        with pytest.raises(RuntimeError, match="app context"):
            gateway.admin.list_organisations()
