import contextlib
import re

import pytest
import requests
from flask import Flask
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from gateway import Gateway
from tests.support.backend import Says, call, refuses
from tests.support.server import HELLO, KEY


@pytest.fixture
def document(gateway):
    return requests.get(f"{gateway.url}/openapi.json").json()


def closed(node):
    """The same schemas, but refusing the properties that they do not name."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    strict = {"additionalProperties": False} if "properties" in node else {}
    return strict | {name: closed(value) for name, value in node.items()}


def assert_described(document, path, response, status):
    assert response.status_code == status
    [operation] = document["paths"][path].values()
    schema = operation["responses"][str(status)]["content"][response.headers["content-type"]]["schema"]
    Draft202012Validator(closed(schema | {"components": document["components"]})).validate(response.json())


def test_the_document_is_valid_and_holds_nothing_private(document, backend):
    validate(document)
    assert document["servers"] == [{"url": "/"}]
    assert not [private for private in (KEY, str(backend.port), "small") if private in str(document)]


def test_every_route_is_described_under_its_prefix(backend, tmp_path):
    app = Flask("host", static_folder=None)
    config = {"backends": {"main": {"url": backend.url}}, "database_url": f"sqlite:///{tmp_path}/gateway.db"}
    with contextlib.closing(Gateway(config)) as gateway:
        gateway.init_app(app, url_prefix="/llm")
        document = app.test_client().get("/llm/openapi.json", base_url="http://localhost/site").json
    rules = {re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule) for rule in app.url_map.iter_rules()}
    assert {f"/llm{path}" for path in document["paths"]} == {rule for rule in rules if "{rest}" not in rule}
    assert document["servers"] == [{"url": "/site/llm"}]


def test_real_replies_fit_it(document, gateway, backend):
    backend.script = Says({"reasoning_content": "Hm."}, "Hello.", call("look", '{"at": 1}'))
    message = gateway.post(tools=[{"name": "look", "input_schema": {"type": "object"}}])
    assert [block["type"] for block in message.json()["content"]] == ["thinking", "text", "tool_use"]
    assert_described(document, "/v1/messages", message, 200)
    for path in ("/v1/messages/count_tokens", "/v1/chat/completions"):
        assert_described(document, path, gateway.post(path), 200)
    for path in ("/v1/models", "/v1/usage", "/healthz", "/readyz", "/openapi.json"):
        assert_described(document, path, gateway.get(path), 200)
    assert_described(document, "/v1/models/{id}", gateway.get("/v1/models/small"), 200)
    record = gateway.get(f"/v1/usage/{message.headers['request-id']}")
    assert_described(document, "/v1/usage/{generation_id}", record, 200)


def test_real_errors_fit_it(document, serve, backend):
    server = serve()
    backend.script = refuses("Broken.", 500)
    for path in ("/v1/messages", "/v1/chat/completions"):
        assert_described(document, path, server.post(path, messages=[]), 400)
        assert_described(document, path, server.post(path, key="unknown"), 401)
        assert_described(document, path, server.post(path, model="absent"), 404)
        assert_described(document, path, server.get(path), 405)
        assert_described(document, path, server.post(path), 502)
    assert_described(document, "/v1/models", server.get("/v1/models", limit=0), 400)
    assert_described(document, "/v1/usage", server.get("/v1/usage", since="soon"), 400)
    assert_described(document, "/v1/usage/{generation_id}", server.get("/v1/usage/0"), 404)


@pytest.mark.parametrize(
    ("fields", "is_valid"),
    [
        ({"system": [{"type": "text", "text": "Be brief.", "cache_control": {}}], "metadata": {}}, True),
        ({"system": None, "model": None, "tool_choice": None, "tools": None, "stop_sequences": None}, True),
        ({"tools": [{"name": "look", "input_schema": {}}], "tool_choice": {"type": "auto"}}, True),
        ({"messages": []}, False),
        ({"messages": None}, False),
        ({"messages": [{"role": "user", "content": [{"text": "No type."}]}]}, False),
        ({"system": 1}, False),
        ({"max_tokens": -1}, False),
        ({"tool_choice": {"type": "some"}}, False),
    ],
)
def test_it_and_the_gateway_agree_on_requests(document, gateway, fields, is_valid):
    schema = {"$ref": "#/components/schemas/MessagesRequest", "components": document["components"]}
    assert Draft202012Validator(schema).is_valid({"messages": HELLO} | fields) == is_valid
    assert gateway.post(**fields).status_code == (200 if is_valid else 400)
