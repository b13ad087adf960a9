"""The Messages endpoint, through a real gunicorn and the official SDK."""

import json
import socket

import anthropic
import pytest
import requests

from tests.support.backend import Answers, Says, call, refuses
from tests.support.server import BACKEND_KEY, HELLO, KEY
from tests.support.translation import assistant, message_in, result, summary, tool, tool_use, user

both_ways = pytest.mark.parametrize("stream", [False, True])


def ask(client, stream, **fields):
    fields = {"model": "small", "max_tokens": 100, "messages": HELLO} | fields
    if not stream:
        return client.messages.create(**fields)
    with client.messages.stream(**fields) as events:
        return events.get_final_message()


def post_raw(gateway, body, path="/v1/messages", **headers):
    return requests.post(gateway.url + path, body, headers={"x-api-key": KEY} | headers)


@both_ways
def test_a_tool_loop(gateway, backend, stream):
    client = gateway.anthropic()
    backend.script = Says(
        {"reasoning": "Hm"}, "One ", "moment.", call("forecast", '{"city":"서울"}'), finish="tool_calls"
    )
    first = ask(client, stream, tools=[tool()])
    assert summary(first.model_dump()) == [("Hm",), "One moment.", ("forecast", {"city": "서울"})]
    assert (first.stop_reason, first.usage.input_tokens, first.usage.output_tokens) == ("tool_use", 30, 5)

    used = first.content[-1].id
    answered = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": used, "content": "Dry"}]}
    second = ask(client, stream, tools=[tool()], messages=[*HELLO, first.to_param(), answered])
    assert backend.sent["messages"][-1] == {"role": "tool", "tool_call_id": used, "content": "Dry"}
    assert second.content[-1].id != used


@both_ways
def test_the_generation_id_names_the_reply_the_record_and_the_log_line(gateway, stream):
    response = gateway.post(stream=stream, messages=[{"role": "user", "content": "a private question"}])
    message, id = message_in(response.content), response.headers["request-id"]
    assert (message["id"], response.headers["X-Neocloud-Generation-Id"]) == (f"msg_{id}", id)
    assert (message["model"], response.headers["X-Gateway-Backend"]) == ("small", "default")
    assert gateway.record_of(response)["output_tokens"] == 5
    assert [line["outcome"] for line in gateway.request_lines if line["generation_id"] == id] == ["ok"]
    assert "private question" not in gateway.log


@pytest.mark.parametrize(("asked", "sent"), [(7, 7), (7.0, 7), (10**30, 32_768), (0, None), (None, None)])
def test_max_tokens(gateway, backend, asked, sent):
    assert gateway.post(max_tokens=asked).ok
    assert backend.sent.get("max_tokens") == sent


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"x-api-key": "wrong"}, 401),
        ({"x-api-key": "clé"}, 401),
        ({"authorization": f"Basic {KEY}"}, 401),
        ({"authorization": f"bearer  {KEY}"}, 200),
        ({"authorization": "Bearer wrong", "x-api-key": KEY}, 200),
        ({"authorization": f"Bearer {KEY}", "x-api-key": "wrong"}, 200),
    ],
)
def test_keys(gateway, headers, status):
    assert (
        requests.post(f"{gateway.url}/v1/messages", json={"messages": HELLO}, headers=headers).status_code
        == status
    )


def test_nothing_of_one_client_reaches_the_back_end_or_the_next(gateway, backend):
    backend.script = Answers(200, Says("Hi").whole(), {"set-cookie": "tenant=1"})
    for _ in range(2):
        assert "set-cookie" not in gateway.post(headers={"anthropic-beta": "x", "cookie": "a=b"}).headers
    assert backend.seen[1].headers["authorization"] == f"Bearer {BACKEND_KEY}"
    assert not {"cookie", "x-api-key", "anthropic-beta"} & backend.seen[1].headers.keys()


@pytest.mark.parametrize(("key", "length", "status"), [("wrong", 100, b"401"), (KEY, 2**25 + 1, b"413")])
def test_refusals_come_before_the_body(gateway, key, length, status):
    with socket.create_connection(("127.0.0.1", gateway.port), 20) as client:
        client.sendall(
            f"POST /v1/messages HTTP/1.1\r\nhost: a\r\n"
            f"x-api-key: {key}\r\ncontent-length: {length}\r\n\r\n".encode()
        )
        assert client.recv(12).endswith(status)


def test_the_size_limit_without_a_content_length(gateway):
    start = json.dumps({"messages": HELLO}).encode()
    for padding, status in ((2**25 - len(start), 200), (2**25 - len(start) + 1, 413)):
        assert post_raw(gateway, iter([start, b" " * padding])).status_code == status


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "not a valid request"),
        (b"[]", "Expected `object`"),
        (b'{"messages": [{"content": "\xff"}]}', "UTF-8"),
        (b'{"metadata": %b}' % (b"[" * 5000), "nested too deeply"),
        ({"messages": None}, "messages: Missing"),
        ({"messages": []}, "messages: Length"),
        ({"messages": [*HELLO, {"role": "user", "content": 5}]}, "messages.1.content: "),
        (
            {"messages": [{"role": "user", "content": [{"type": "tool_use"}]}]},
            "messages.0.content.0: A tool_use",
        ),
        ({"messages": [user(result(content=[5]))]}, "messages.0.content.0: Its content"),
        ({"tools": [tool(description=5)]}, "tools.0: A tool's description"),
        ({"max_tokens": -1}, "max_tokens: "),
        ({"max_tokens": True}, "max_tokens: "),
        ({"stream": "no"}, "stream: "),
        ({"stop_sequences": "END"}, "stop_sequences: "),
        ({"tools": [{"description": "x"}]}, "tools.0: A tool needs a name"),
        ({"tools": [tool()], "tool_choice": {"type": "tool", "name": "x"}}, "tool_choice.name: "),
    ],
)
def test_a_bad_body_is_named(gateway, backend, body, named):
    response = post_raw(gateway, body if isinstance(body, bytes) else json.dumps({"messages": HELLO} | body))
    assert (response.status_code, response.headers["x-should-retry"]) == (400, "false")
    assert named.lower() in response.json()["error"]["message"].lower()
    assert response.json()["request_id"] == response.headers["request-id"]
    assert not backend.seen


def test_deep_nesting_is_served_or_refused_but_never_a_failure(gateway):
    def status(depth):
        nested = '{"type":"search_result","content":[' * depth + "]}" * depth
        return post_raw(gateway, '{"messages":[{"content":[%s]}]}' % nested).status_code  # noqa: UP031

    assert status(95) == 200
    assert {status(depth) for depth in range(100, 1100, 40)} <= {200, 400}


def test_bad_utf_8_in_tool_output_is_named_and_not_blamed_on_the_back_end(gateway):
    body = json.dumps({"messages": [*HELLO, assistant(tool_use()), user(result(content="MARK"))]}).encode()
    response = post_raw(gateway, body.replace(b"MARK", b"\xff"))
    assert response.json()["error"]["message"] == "The body is not valid UTF-8."


def test_a_body_with_a_byte_order_mark(gateway):
    assert post_raw(gateway, json.dumps({"messages": HELLO}).encode("utf-8-sig"), "/v1/messages/").ok


@pytest.mark.parametrize(
    ("method", "path", "status", "said"),
    [
        ("GET", "/v1/messages", 405, "Use POST"),
        ("POST", "/v1/v1/messages", 404, "Take /v1 off"),
        ("POST", "/v1/messages/batches", 404, "nothing at"),
        ("GET", "/", 404, "nothing at"),
    ],
)
def test_wrong_paths_and_methods(gateway, method, path, status, said):
    response = requests.request(method, gateway.url + path)
    assert response.status_code == status
    assert said in response.json()["error"]["message"]


@both_ways
@pytest.mark.parametrize(
    ("script", "error"),
    [
        (refuses("No moon."), anthropic.BadRequestError),
        (Answers(200, {"error": {"message": "No moon.", "code": 400}}), anthropic.BadRequestError),
        (refuses("Slow down", 429), anthropic.RateLimitError),
        (refuses(f"Wrong key {BACKEND_KEY}", 401), anthropic.InternalServerError),
        (Answers(307, b"", {"location": "/elsewhere"}), anthropic.InternalServerError),
        (Answers(200, b"<html>"), anthropic.InternalServerError),
        (Says(finish="error"), anthropic.InternalServerError),
    ],
)
def test_a_failure_before_any_content_is_a_real_status(gateway, backend, script, error, stream):
    backend.script = script
    with pytest.raises(error) as raised:
        ask(gateway.anthropic(), stream)
    assert BACKEND_KEY not in raised.value.response.text
    assert len(backend.seen) == (2 if isinstance(script, Says) else 1)  # one that gave up is asked again
    record = gateway.record_of(raised.value.response)
    assert (record["outcome"], record["input_tokens"]) == ("error", 0)


@both_ways
def test_a_lone_server_tool_is_declined_without_a_model(gateway, backend, stream):
    response = gateway.post(stream=stream, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    assert "web_search tool is unavailable" in summary(message_in(response.content))[0]
    assert (response.headers["X-Gateway-Left-Out"], backend.seen) == ("tool:web_search", [])


def test_a_clients_text_in_a_header_stays_text_and_short(gateway):
    blocks = [{"type": f"\r\nset-cookie: 한{number}"} for number in range(500)]
    response = gateway.post(messages=[{"role": "user", "content": blocks}])
    assert response.headers["X-Gateway-Left-Out"].startswith("%0D%0Aset-cookie:%20%ED%95%9C")
    assert response.headers["X-Gateway-Left-Out"].endswith("and 480 more")
