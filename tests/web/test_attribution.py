"""Who asked, why a request failed, and which origins may call."""

import json

import pytest
import requests

from gateway.relay.redaction import without_prompt
from tests.support.backend import refuses
from tests.support.server import KEY
from tests.support.translation import user

CLAUDE_CODE = json.dumps({"device_id": "d" * 64, "account_uuid": "", "session_id": "0b6f"})


@pytest.mark.parametrize(
    ("path", "fields", "headers", "expected"),
    [
        ("/v1/messages", {"metadata": {"user_id": "ana"}}, {"X-Gateway-Session": "s1"}, ("ana", "s1")),
        (
            "/v1/messages",
            {"metadata": {"user_id": "ana"}},
            {"X-Gateway-User": "José".encode()},
            ("José", None),
        ),
        (
            "/v1/messages",
            {"metadata": {"user_id": CLAUDE_CODE}},
            {"X-Claude-Code-Session-Id": "s2"},
            ("d" * 64, "s2"),
        ),
        ("/v1/chat/completions", {"user": "ana"}, {"session-id": "s3"}, ("ana", "s3")),
    ],
)
def test_the_user_and_the_session_are_recorded_and_not_sent_on(
    gateway, backend, path, fields, headers, expected
):
    record = gateway.record_of(gateway.post(path, headers=headers, **fields))
    assert (record["user"], record["session"]) == expected
    sent = f"{backend.seen[0].headers} {backend.sent}"
    assert not any(value in sent for value in expected if value)


def test_a_failed_requests_record_says_why_without_the_prompt(serve, backend, new_backend):
    second = new_backend()
    config = f"""
        backends = {{a.url = "{backend.url}", b.url = "{second.url}"}}
        aliases.quick = "small"
        models.small = {{backends = ["a"], fallbacks = ["large"]}}
        models.large.backends = ["b"]
    """
    gateway, prompt = serve(config), "Our merger with Zorblax closes on Friday"
    backend.script, second.script = (
        refuses(f"Died on {prompt}", 503),
        refuses(f"The template cannot render {prompt}."),
    )
    response = gateway.post(model="quick", messages=[user(prompt)])
    record = gateway.record_of(response)
    assert prompt in response.text
    assert (record["requested_model"], record["error"]) == ("quick", "The template cannot render ….")
    assert record["attempts"] == [
        {"backend": "a", "model": "small", "error": "The back end failed (HTTP 503)"}
    ]


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        ("Could not read the input: heron", "Could not read the input: …"),
        ("Unknown word 'heron' here", "Unknown word '…' here"),
        ("Cannot use ZX81_b or 東京 today", "Cannot use … or … today"),
        ("'temperature' is not for the model", "'temperature' is not for the model"),
    ],
)
def test_what_counts_as_a_quotation(message, stored):
    body = json.dumps({"temperature": 1, "messages": [user("the\nheron ZX81_b 東京")]}).encode()
    assert without_prompt(message, body) == stored


def test_only_listed_origins_may_call_from_a_browser(serve, gateway):
    def allowed(server, origin, path="/v1/messages"):
        asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
        response = requests.options(server.url + path, headers={"Origin": origin} | asked)
        return response.ok and response.headers.get("Access-Control-Allow-Origin") == origin

    server = serve(GATEWAY_CORS_ORIGINS="HTTPS://App.example:443/, http://localhost:3000")
    origins = [
        "https://app.example",
        "http://localhost:3000",
        "https://app.example.net",
        "https://appxexample",
    ]
    assert [allowed(server, origin) for origin in origins] == [True, True, False, False]
    assert not allowed(server, origins[0], "/healthz")
    assert not allowed(gateway, origins[0])
    for key in (KEY, "wrong"):
        headers = server.post(key=key, headers={"Origin": origins[0]}, stream=True).headers
        assert headers["Access-Control-Allow-Origin"] == origins[0]
        assert "request-id" in headers["Access-Control-Expose-Headers"]


def test_a_base_url_without_v1_is_explained(gateway):
    assert "Add /v1 to the base URL" in gateway.post("/messages").json()["error"]["message"]
