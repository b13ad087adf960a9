"""The gateway in a host app, under Flask's test client."""

import contextlib
import gc
import logging
import threading

import pytest
import responses
from flask import Flask, abort, current_app, request

from gateway import Gateway, usage_recorded
from gateway.errors import SettingsError
from tests.support.backend import Says
from tests.support.server import HELLO, KEY


@pytest.fixture
def app():
    app = Flask("host")
    app.config["MAX_CONTENT_LENGTH"] = 1000
    app.register_error_handler(Exception, lambda error: ("the host's page", getattr(error, "code", 500)))
    app.post("/echo")(lambda: request.get_json())
    return app


@pytest.fixture
def mount(app, backend, tmp_path):
    with contextlib.ExitStack() as stack:

        def mount(prefix="/llm", *, to=app, name="gateway", authenticate=None, end_user=None, **settings):
            config = {
                "backends": {"main": {"url": backend.url}},
                "api_key": KEY,
                "database_url": f"sqlite:///{tmp_path}/{name}.db",
            }
            gateway = Gateway(config | settings, authenticate=authenticate, end_user=end_user, name=name)
            gateway.init_app(to, url_prefix=prefix)
            return stack.enter_context(contextlib.closing(gateway))

        yield mount


def ask(app, prefix="/llm", key=KEY, **fields):
    body = {"max_tokens": 100, "messages": HELLO} | fields
    return app.test_client().post(f"{prefix}/v1/messages", json=body, headers={"x-api-key": key})


@pytest.mark.parametrize(("given", "prefix"), [("", ""), ("/llm", "/llm"), ("api/llm/", "/api/llm")])
def test_it_answers_under_its_prefix(app, mount, given, prefix):
    mount(given)
    assert ask(app, prefix).json["content"] == [{"type": "text", "text": "Hello."}]
    streamed = ask(app, prefix, stream=True).text
    assert '"text":"Hello."' in streamed
    assert streamed.endswith('{"type":"message_stop"}\n\n')


def test_the_hosts_users_become_organisations(app, mount):
    def authenticate():
        key = request.headers["x-api-key"]
        return abort(403) if key == "banned" else {"alices": "acme"}.get(key)

    def organisation_of(key):
        usage = f"/llm/v1/usage/{ask(app, key=key).headers['request-id']}"
        return app.test_client().get(usage, headers={"x-api-key": key}).json["organisation"]

    mount(authenticate=authenticate)
    assert (organisation_of("alices"), organisation_of(KEY)) == ("acme", "default")
    assert ask(app, key="nobodys").json["error"]["type"] == "authentication_error"
    banned = ask(app, key="banned")
    assert (banned.status_code, banned.text) == (403, "the host's page")


def test_a_callback_that_fails_admits_nobody(app, mount, backend):
    mount(authenticate=lambda: {}["missing"])
    response = ask(app)
    assert (response.status_code, response.json["error"]["type"]) == (500, "api_error")
    assert not backend.seen


@pytest.mark.parametrize("stream", [False, True])
def test_usage_is_announced_once_in_the_apps_context(app, mount, stream):
    gateway, heard = mount(), []
    with usage_recorded.connected_to(lambda sender, record: heard.append((sender, current_app.name, record))):
        response = ask(app, stream=stream)
        response.get_data()
    stored = app.test_client().get(
        f"/llm/v1/usage/{response.headers['request-id']}", headers={"x-api-key": KEY}
    )
    assert heard == [(gateway, "host", stored.json)]
    assert stored.json["output_tokens"] == 5


def test_a_receiver_that_fails_costs_the_client_nothing(app, mount, caplog):
    mount()
    with usage_recorded.connected_to(lambda sender, record: 1 / 0):
        assert ask(app).json["stop_reason"] == "end_turn"
    assert "ZeroDivisionError" in caplog.text


def test_the_host_keeps_its_own_ways(app, mount):
    def ways():
        loggers = [logging.getLogger(name) for name in ("", "host", "gateway", "gateway.requests", "urllib3")]
        handlers = {
            scope: dict(by_code) for scope, by_code in app.error_handler_spec.items() if any(by_code.values())
        }
        logs = [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers]
        return dict(app.config), app.json, dict(vars(app.json)), handlers, app.session_interface, logs

    before = ways()
    mount(admin_secret="a long admin secret")
    assert ways() == before
    assert ask(app, system="word " * 1000).status_code == 200
    assert ask(app, messages=[]).json["error"]["type"] == "invalid_request_error"
    assert ways() == before

    client = app.test_client()
    assert client.get("/llm/v1/nothing").json["error"]["type"] == "not_found_error"
    assert client.get("/nothing").text == client.get("/v1/messages").text == "the host's page"
    assert client.post("/echo", json={"b": 1, "a": 2}).text == '{"a":2,"b":1}\n'
    assert client.post("/echo", json="word " * 1000).status_code == 413


@pytest.mark.parametrize("same_app", [True, False])
def test_two_gateways_share_nothing(app, mount, new_backend, same_app):
    other_app, other_backend = app if same_app else Flask("other"), new_backend()
    other_backend.script = Says("From the other.")
    mount("/one")
    other = mount(
        "/two", to=other_app, name="other", api_key="two", backends={"b": {"url": other_backend.url}}
    )
    heard = []
    with usage_recorded.connected_to(lambda sender, record: heard.append(record["backend"]), other):
        assert ask(app, "/one").json["content"][0]["text"] == "Hello."
        assert ask(other_app, "/two", "two").json["content"][0]["text"] == "From the other."
    assert heard == ["b"]

    key = other_app.test_cli_runner().invoke(args=["other", "keys", "create", "default"]).stdout.strip()
    assert (ask(app, "/one", key).status_code, ask(other_app, "/two", key).status_code) == (401, 200)


def test_a_second_gateway_needs_a_name(mount):
    mount("/one")
    with pytest.raises(ValueError, match="give this Gateway a name"):
        mount("/two")


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_a_response_that_is_never_read_frees_its_slot(app, mount, backend, closed):
    mount(limits={"concurrency": 1})
    backend.script = Says("First", threading.Event())
    unread = ask(app, stream=True)
    backend.script = Says("Hello.")
    assert ask(app).status_code == 429
    if closed:
        unread.close()
    else:
        del unread
        gc.collect()
    assert ask(app).status_code == 200
    assert backend.hung_up.wait(20)


def test_one_gateway_made_at_import_serves_two_apps_by_their_own_config(backend, new_backend, tmp_path):
    gateway, apps, heard = Gateway(), [Flask("one"), Flask("two")], []
    with pytest.raises(SettingsError, match="no back end"):
        gateway.init_app(Flask("bare"))
    for app, its_backend in zip(apps, [backend, new_backend()], strict=True):
        its_backend.script = Says(f"From {app.name}.")
        app.config.update(
            GATEWAY_BACKEND_URL=its_backend.url,
            GATEWAY_API_KEY=KEY,
            GATEWAY_CONCURRENCY=3,
            GATEWAY_BACKEND_MASK=False,
            GATEWAY_DATABASE_URL=f"sqlite:///{tmp_path}/{app.name}.db",
            DATABASE_URL="mysql://the.hosts/own",
        )
        gateway.init_app(app, url_prefix="/llm")
    with (
        contextlib.closing(gateway),
        usage_recorded.connected_to(lambda _, record: heard.append(current_app.name)),
    ):
        assert [ask(app).json["content"][0]["text"] for app in apps] == ["From one.", "From two."]
        usage = apps[1].test_client().get("/llm/v1/usage", headers={"x-api-key": KEY}).json
    assert (heard, usage["organisation"]["concurrency"], usage["total"]["requests"]) == (["one", "two"], 3, 1)


def test_a_path_can_have_a_route_for_another_method(app, backend, tmp_path):
    config = {
        "backends": {"b": {"url": backend.url}},
        "api_key": KEY,
        "database_url": f"sqlite:///{tmp_path}/g.db",
    }
    with contextlib.closing(Gateway(config)) as gateway:
        gateway.blueprint.get("/v1/messages", endpoint="listing")(lambda: "a list")
        gateway.init_app(app, url_prefix="/llm")
        assert (app.test_client().get("/llm/v1/messages").text, ask(app).status_code) == ("a list", 200)
        refused = app.test_client().put("/llm/v1/messages")
    assert (refused.status_code, refused.json["type"]) == (405, "error")


@pytest.mark.parametrize("stream", [False, True])
def test_a_hosts_tests_can_mock_the_back_end_with_responses(app, mount, stream):
    says, url = Says("Mocked."), "http://127.0.0.1:9/v1"
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        mock.get(f"{url}/models", json={"data": [{"id": "small"}]})
        mock.post(
            f"{url}/chat/completions",
            **{"body": b"".join(says.events())} if stream else {"json": says.whole()},
        )
        gateway = mount(backends={"main": {"url": url}})
        assert '"text":"Mocked."' in ask(app, stream=stream).text
        gateway.close()


def test_the_host_names_the_end_user(app, mount):
    mount(end_user=lambda: request.headers.get("x-login", type=int))
    client, body = app.test_client(), {"messages": HELLO}
    heard = []
    with usage_recorded.connected_to(lambda sender, record: heard.append(record["user"])):
        for headers in ({"x-login": "0", "x-gateway-user": "boss"}, {"x-gateway-user": "ana"}):
            client.post("/llm/v1/messages", json=body, headers={"x-api-key": KEY} | headers)
    assert heard == ["0", "ana"]
