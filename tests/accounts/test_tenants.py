"""The names that a host app's `authenticate` gives, and limits that change while it runs."""

import json
import sys
import threading
import uuid

import pytest

from tests.support.backend import Says
from tests.support.server import free_port

HOST = """
import ast, uuid
from flask import Flask, request
from gateway import Gateway

def tenant():
    name = ast.literal_eval(request.headers["tenant"])
    return uuid.UUID(bytes=name) if isinstance(name, bytes) else name

app = Flask(__name__)
Gateway(authenticate=tenant).init_app(app)
"""
NAMES = [
    *("acme", "ACME", "acme ", " acme", "ac me", "ac  me", "ａｃｍｅ", "ac\u200bme", " ", "DEFAULT"),
    *("Caf\xe9", "Cafe\u0301", "stra\xdfe", "strasse", "a\0", "a\1", "a\n", "\ud800", "\ud801"),
    *("x" * 200, "x" * 201, "x" * 3000, "x" * 3000 + "y", 0, 7, -7, uuid.UUID(int=7).bytes),
]


@pytest.fixture
def host(priced, tmp_path):
    def start(**variables):
        (tmp_path / "host.py").write_text(HOST)
        port = free_port()
        command = [sys.executable, "-m", "gunicorn", "--pythonpath", tmp_path, "host:app"]
        return priced(command=command, PORT=port, **variables)

    return start


def ask(gateway, name):
    return gateway.post(key="none", headers={"tenant": ascii(name)})


def test_different_names_share_nothing_and_each_can_be_addressed(host, request):
    gateway = host(GATEWAY_REQUESTS_PER_MINUTE=1)
    assert [ask(gateway, name).status_code for name in NAMES] == [200] * len(NAMES)
    assert {ask(gateway, name).status_code for name in NAMES} == {429}
    assert ask(gateway, None).status_code == 401
    assert gateway.post(headers={"tenant": "None"}).ok  # the default organisation is nobody's

    shown = [row["organisation"] for row in json.loads(gateway.cli("usage", "report", "--json"))]
    assert len(set(shown)) == len(NAMES) + 1
    cli = request.getfixturevalue("accounts").administration("cli")
    assert [cli.organisation(name)["name"] for name in shown] == shown
    assert cli.usage(organisation="a\n")[0]["requests"] == 1
    # Nobody can pose as another by taking the name under which that one is shown.
    assert ask(gateway, cli.organisation("a\n")["name"]).ok
    with pytest.raises(Exception, match=r"Did you mean .*'ACME'"):
        cli.organisation("Acme")


def test_a_new_tenant_gets_its_budget_and_starting_credit_once(host, admin):
    gateway = host(GATEWAY_NEW_TENANT_BUDGET=3, GATEWAY_NEW_TENANT_CREDIT="0.01", WEB_CONCURRENCY=2)
    admin.create_organisation("by hand")
    assert [ask(gateway, 7).status_code for _ in range(3)] == [200, 200, 402]
    assert [entry["amount"] for entry in admin.ledger(7, charges=False)] == ["0.01"]
    assert [(change["interface"], change["details"]["monthly_budget"]) for change in admin.changes(7)] == [
        ("host", "3.00")
    ]
    assert ask(gateway, "by hand").ok
    assert {admin.organisation(name)["balance"] for name in ("by hand", "default")} == {None}


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
@pytest.mark.parametrize("whose", ["own", "default"])
def test_a_lowered_limit_on_requests_leaves_no_debt(serve, path, whose):
    gateway = serve(GATEWAY_REQUESTS_PER_MINUTE=60)
    assert all(gateway.post(path).ok for _ in range(40))
    if whose == "own":
        gateway.cli("orgs", "set", "default", "--requests-per-minute", 2)
    else:
        gateway = serve(GATEWAY_REQUESTS_PER_MINUTE=2)
    refused = gateway.post(path)
    assert (refused.status_code, int(refused.headers["retry-after"]) <= 30) == (429, True)


def test_a_lowered_limit_on_tokens_leaves_no_debt_even_from_running_requests(serve, backend):
    gateway = serve(GATEWAY_TOKENS_PER_MINUTE=60_000)
    much = {"prompt_tokens": 30_000, "completion_tokens": 5}
    backend.script = Says("Hi", usage=much)
    assert gateway.post().ok
    backend.script = Says("Hi", go_on := threading.Event(), usage=much)
    running = gateway.post(stream=True)
    gateway.cli("orgs", "set", "default", "--tokens-per-minute", 10)
    go_on.set()
    assert "message_stop" in running.text
    refused = gateway.post()
    assert (refused.status_code, int(refused.headers["retry-after"]) <= 60) == (429, True)
