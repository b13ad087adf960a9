"""What happens over time: pings, silence, cuts, and clients that leave."""

import contextlib
import json
import socket
import threading

import anthropic
import pytest

from tests.support.backend import Answers, Says, chunk, refuses, sse
from tests.support.server import GUNICORN, HELLO, KEY, events_of, eventually
from tests.support.translation import message_in, summary

NEVER = threading.Event()
HANG_UP = 1 + 2  # the second that is promised, and room for a busy test machine; no ping comes so soon


def until(events, kind):
    return next(event for event in events if event["type"] == kind)


def open_request(gateway, **fields):
    body = json.dumps({"messages": HELLO} | fields).encode()
    client = socket.create_connection(("127.0.0.1", gateway.port), 20)
    client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: a\r\nx-api-key: %b\r\n" % KEY.encode())
    client.sendall(b"content-length: %d\r\n\r\n%b" % (len(body), body))
    return client


def in_flight(gateway):
    return gateway.get("/v1/usage").json()["organisation"]["in_flight"]


def test_text_leaves_as_it_arrives(gateway, backend):
    backend.script = Says("First", go_on := threading.Event(), "Second")
    events = events_of(gateway.post(stream=True))
    assert until(events, "content_block_delta")["delta"]["text"] == "First"
    go_on.set()
    assert until(events, "content_block_delta")["delta"]["text"] == "Second"
    assert list(events)[-1]["type"] == "message_stop"


def test_pings_before_the_answer_and_inside_it(serve, backend):
    backend.script = Says("a", middle := threading.Event(), "b", before=(start := threading.Event()))
    events = events_of(serve(GATEWAY_PING_INTERVAL=0.05).post(stream=True))
    assert [next(events)["type"] for _ in range(3)] == ["message_start", "ping", "ping"]
    start.set()
    until(events, "content_block_delta")
    assert next(events)["type"] == "ping"
    middle.set()
    assert [event["type"] for event in events][-2:] == ["message_delta", "message_stop"]


def test_after_a_ping_a_failure_is_an_event_of_the_same_type(serve, backend):
    go_on = threading.Event()
    backend.script = lambda body: go_on.wait() and refuses("No moon.")
    response = serve(GATEWAY_PING_INTERVAL=0.05).post(stream=True)
    go_on.set()
    assert until(events_of(response), "error")["error"] == {
        "type": "invalid_request_error",
        "message": "No moon.",
    }


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ([], {"finish": None, "end": "cut"}),
        ([], {"finish": None, "end": "close"}),
        ([b"data: {broken\n\n"], {}),
        ([chunk({"content": "tial"}) + sse({"error": {"message": "died", "code": 400}})], {}),
        ([], {"finish": "aborted"}),
    ],
)
def test_a_broken_stream_ends_with_an_error_and_pays_for_what_came(gateway, backend, ending, options):
    backend.script = Says("Par", go_on := threading.Event(), *ending, usage=None, **options)
    with gateway.anthropic().messages.stream(model="small", max_tokens=9, messages=HELLO) as stream:
        go_on.set()
        with pytest.raises(anthropic.APIStatusError) as raised:
            stream.get_final_message()
    assert raised.value.body["error"]["type"] == "api_error"
    record = gateway.record_of(stream.response)
    assert (record["outcome"], record["estimated"], len(backend.seen)) == ("error", True, 1)
    assert record["output_tokens"] > 0


def test_a_cut_after_the_finish_reason_loses_only_the_usage(gateway, backend):
    backend.script = Says("Whole", usage=None, end="cut")
    assert summary(message_in(gateway.post(stream=True).content)) == ["Whole"]


def test_a_body_that_is_not_chunked(gateway, backend):
    headers = {"content-length": None, "connection": "close"}
    backend.script = Answers(200, b"".join(Says("a".ljust(200_000), end="close").events()), headers)
    assert summary(message_in(gateway.post(stream=True, max_tokens=9000).content)) == ["a".ljust(200_000)]


def test_separate_time_outs_for_the_first_token_and_for_silence(serve, backend):
    gateway = serve(GATEWAY_FIRST_TOKEN_TIMEOUT=0.3)
    for script in (Says(before=NEVER), Says(b": still here\n\n", NEVER)):
        backend.script = script
        response = gateway.post(stream=True)
        assert (response.status_code, response.json()["error"]["type"]) == (504, "timeout_error")
    backend.script = Says("a", NEVER)
    error = until(events_of(serve(GATEWAY_SILENCE_TIMEOUT=0.3).post(stream=True)), "error")["error"]
    assert error == {"type": "timeout_error", "message": "The back end fell silent."}


@pytest.mark.parametrize(
    ("stream", "script", "has_output"),
    [
        (False, Says(before=NEVER), False),
        (True, Says(before=NEVER), False),
        (True, Says(NEVER), False),
        (True, Says("a", NEVER), True),
    ],
)
def test_a_leaving_client_stops_the_back_end_and_frees_its_slot(gateway, backend, stream, script, has_output):
    backend.script = script
    logged = len(gateway.request_lines)
    with open_request(gateway, stream=stream) as client:
        eventually(lambda: backend.seen)
        if has_output:
            client.recv(1)
    assert backend.hung_up.wait(HANG_UP)
    [line] = eventually(lambda: gateway.request_lines[logged:])
    assert (line["outcome"], line["output_tokens"] > 0, in_flight(gateway)) == ("client_left", has_output, 0)


def test_a_client_that_stops_reading_or_sending_is_dropped(serve, backend):
    config = f'backends.b.url = "{backend.url}"\nmodels.small.max_output = 1_000_000'
    gateway = serve(config, GATEWAY_CLIENT_TIMEOUT=0.3)
    backend.script = Says(*[chunk({"content": "a" * 100_000})] * 400, NEVER)
    with open_request(gateway, stream=True):
        assert eventually(lambda: gateway.request_lines)[0]["outcome"] == "client_left"
    with socket.create_connection(("127.0.0.1", gateway.port), 20) as client:
        client.sendall(
            b"POST /v1/messages HTTP/1.1\r\nhost: a\r\nx-api-key: %b\r\ncontent-length: 9\r\n\r\n{"
            % KEY.encode()
        )
        assert client.recv(12).endswith(b"400")
    assert "Traceback" not in gateway.log


def test_an_idle_connection_is_closed_in_the_end(serve):
    gateway = serve(command=[*GUNICORN, "--keep-alive", "1"])
    with open_request(gateway) as client:
        assert b"Hello." in b"".join(iter(lambda: client.recv(9999), b""))


def test_an_interim_response_and_bytes_after_the_answer(serve):
    body = json.dumps(Says("Hi").whole()).encode()
    answer = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer_oddly():
            with contextlib.suppress(OSError):
                while connection := listener.accept()[0]:
                    connection.recv(9999)
                    connection.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\n" + answer + answer)
                    connection.close()

        threading.Thread(target=answer_oddly, daemon=True).start()
        gateway = serve(GATEWAY_BACKEND_URL=f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert [summary(gateway.post().json()) for _ in range(2)] == [["Hi"], ["Hi"]]


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_sequence_hangs_up_on_the_back_end(gateway, backend, stream):
    backend.script = Says("one E", "ND two", NEVER)
    message = message_in(gateway.post(stream=stream, stop_sequences=["END"]).content)
    assert (summary(message), message["stop_sequence"]) == (["one "], "END")
    assert backend.hung_up.wait(HANG_UP)
