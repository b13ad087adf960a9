"""What connections without a key, or with a refused request, can cost a worker."""

import contextlib
import http.client
import resource
import socket
import ssl
import subprocess
import threading

import psutil
import pytest

from tests.support.programs import program
from tests.support.server import GUNICORN, KEY, eventually

MIB = 2**20
PROBE = b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n"
CHUNKED = b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.fixture
def connect():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))


def worker_of(server):
    return psutil.Process(*server.worker_pids)


def cpu_for_an_answer(server):
    """The worker's own CPU time, which a busy machine does not change."""
    worker = worker_of(server)
    before = sum(worker.cpu_times()[:2])
    assert server.post().ok
    return sum(worker.cpu_times()[:2]) - before


def flood(client, first, repeated):
    def send():
        with contextlib.suppress(OSError):
            client.sendall(first)
            while True:
                client.sendall(repeated)

    def read():
        with contextlib.suppress(OSError):
            while client.recv(MIB):
                pass

    for work in (send, read):
        threading.Thread(target=work, daemon=True).start()


@pytest.mark.parametrize("clients", [1, 100])
@pytest.mark.parametrize(
    ("first", "repeated"),
    [(b"", PROBE * 2000), (CHUNKED, b"1\r\nx\r\n" * 10_000)],
    ids=["pipelining", "tiny chunks"],
)
def test_a_flood_does_not_hold_the_worker(serve, connect, clients, first, repeated):
    server = serve()
    assert server.post().ok
    for _ in range(clients):
        flood(connect(server), first, repeated)
    assert max(cpu_for_an_answer(server) for _ in range(5)) < 1


def test_pipelined_requests_are_all_answered(gateway, connect):
    client = connect(gateway)
    client.sendall(PROBE * 499 + PROBE.replace(b"host: x", b"host: x\r\nconnection: close"))
    assert client.makefile("rb").read().count(b'{"status":"ok"}') == 500


def test_a_huge_head_is_refused(gateway, connect):
    client = connect(gateway)
    client.sendall(PROBE[:-2] + b"x-filler: %b\r\n" % (b"x" * 8000) * 90 + b"\r\n")
    assert client.recv(100).startswith(b"HTTP/1.1 431 ")


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_client_that_writes_30_mib_before_it_reads_gets_its_refusal(gateway, connection):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as client:
        for _ in range(2):
            headers = {"x-api-key": "wrong", "connection": connection}
            client.request("POST", "/v1/messages", b"x" * 30 * MIB, headers)
            response = client.getresponse()
            assert (response.status, b"authentication_error" in response.read()) == (401, True)


@pytest.mark.parametrize(
    "unfinished",
    [
        PROBE[:-2] + b"x-filler: %b\r\n" % (b"x" * 8000),
        PROBE[:-2] + b"x-filler: %b\r\n" % (b"x" * 7500) * 4,
        PROBE[:-2] + b"content-length: 9999999\r\n\r\n" + b"x" * 20_000,
    ],
    ids=["head", "large head", "unwanted body"],
)
def test_thousands_of_unfinished_requests_take_little_memory_and_no_ones_place(serve, connect, unfinished):
    server = serve()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as kept:

        def ask():
            body = '{"max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}'
            kept.request("POST", "/v1/messages", body, {"x-api-key": KEY})
            return kept.getresponse().read()

        ask()
        before = worker_of(server).memory_info().rss
        for _ in range(4000):
            with contextlib.suppress(ConnectionError):
                connect(server).sendall(unfinished)
        assert server.post().ok
        assert b"Hello." in ask()
    assert worker_of(server).memory_info().rss - before < 60 * MIB
    assert "Traceback" not in server.log


def test_a_head_that_never_ends_is_dropped(serve, connect):
    client = connect(serve(command=[*GUNICORN, "--keep-alive", "1"]))
    client.sendall(PROBE[:-2])
    assert client.recv(1) == b""


def test_memory_returns_to_the_system_after_large_requests(serve, backend):
    server = serve()
    assert server.post().ok
    worker = worker_of(server)
    before = worker.memory_info().rss
    for size in (24, 16, 20, 12, 16):
        assert server.post(messages=[{"role": "user", "content": "word " * (size * MIB // 5)}]).ok
    # An allocator left to itself keeps over 40 MiB. The small reads of gunicorn 23 leave up to about 20.
    eventually(lambda: worker.memory_info().rss - before < 30 * MIB, 5)


def test_tls_connections_have_the_same_limits(serve, connect, tmp_path):
    pem = tmp_path / "server.pem"
    make = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([program("openssl"), *make, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    server = serve(wait=False, command=[*GUNICORN, "--certfile", pem])
    eventually(lambda: "is serving at" in server.log, 60)
    connect(server).sendall(PROBE)  # not TLS
    context = ssl.create_default_context(cafile=pem)
    with context.wrap_socket(connect(server), server_hostname="localhost") as client:
        client.sendall(PROBE * 2 + PROBE[:-2] + b"x-filler: %b\r\n" % (b"x" * 8000) * 90 + b"\r\n")
        answers = client.makefile("rb").read()
    assert (answers.count(b"HTTP/1.1 200 "), answers.count(b"HTTP/1.1 431 ")) == (2, 1)
    assert "Traceback" not in server.log
