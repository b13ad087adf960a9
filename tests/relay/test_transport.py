"""TLS, proxies, compression and kept connections."""

import datetime
import gzip
import http.client
import ipaddress
import itertools
import json
import random
import socket
import ssl
import subprocess
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.transport.adapter import Adapter
from gateway.transport.call import Call
from tests.support.backend import Answers, Says, Trickles, refuses
from tests.support.server import GUNICORN, HELLO, KEY, events_of, eventually
from tests.support.translation import message_in, summary, user


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    day = datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    path = tmp_path / "both.pem"
    path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + builder.add_extension(addresses, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    return path


@pytest.fixture
def tls_backend(new_backend, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return new_backend(tls=context)


def test_streams_and_large_bodies_over_tls(serve, tls_backend, certificate):
    gateway = serve(GATEWAY_BACKEND_URL=tls_backend.url, REQUESTS_CA_BUNDLE=certificate)
    tls_backend.script = Says("a" + " " * 3_000_000, "b")  # few tokens, so within the cap
    for stream in (False, True):
        response = gateway.post(stream=stream, max_tokens=32_000, messages=[user("x" * 3_000_000)])
        assert summary(message_in(response.content)) == ["a" + " " * 3_000_000 + "b"]
    assert tls_backend.seen[0].connection == tls_backend.seen[1].connection

    tls_backend.script = Says("First", threading.Event())
    with gateway.post(stream=True) as response:
        assert any(event["type"] == "content_block_delta" for event in events_of(response))
    assert tls_backend.hung_up.wait(20)


def framed(says):
    return [b"%x\r\n%b\r\n" % (len(event), event) for event in says.events()] + [b"0\r\n\r\n"]


@pytest.mark.parametrize("is_tls", [False, True])
def test_a_stream_may_arrive_cut_anywhere(serve, backend, tls_backend, certificate, is_tls):
    backend = tls_backend if is_tls else backend
    gateway, rng = serve(GATEWAY_BACKEND_URL=backend.url, REQUESTS_CA_BUNDLE=certificate), random.Random(1)
    for _ in range(8):
        words = [f"{n}{' ' * rng.choice([1, 1, 1, 1, 1, 20_000, 70_000])}" for n in range(20)]
        chunks = framed(Says(*words))
        wire, ends = b"".join(chunks), list(itertools.accumulate(map(len, chunks)))
        cuts = sorted(
            {0, len(wire), *(end - rng.choice([0, 0, 0, 1, 2, 30]) for end in rng.sample(ends[:-1], 15))}
        )
        backend.script = Trickles([wire[start:end] for start, end in itertools.pairwise(cuts)])
        assert summary(message_in(gateway.post(stream=True, max_tokens=8000).content)) == ["".join(words)]


def test_a_stall_inside_a_chunk_holds_back_neither_text_nor_pings(serve, backend):
    opening, first, second, third, *rest = framed(Says("One", " two", " three"))
    backend.script = Trickles(
        [opening, first, second + third[:20], goes_on := threading.Event(), third[20:], *rest]
    )
    lines = serve(GATEWAY_PING_INTERVAL=0.1).post(stream=True).iter_lines(None)
    assert all(any(sign in line for line in lines) for sign in (b" two", b"ping"))
    goes_on.set()
    assert all(any(sign in line for line in lines) for sign in (b" three", b"message_stop"))


def test_the_connection_is_kept_when_the_last_chunk_comes_late(gateway, backend):
    backend.script = Trickles(framed(Says("One", " two")))
    assert all(gateway.post(stream=True).content for _ in range(8))
    assert len({seen.connection for seen in backend.seen}) < 8


def test_a_certificate_must_be_trusted_and_name_the_host(serve, tls_backend, certificate):
    untrusted = serve(GATEWAY_BACKEND_URL=tls_backend.url)
    misnamed = serve(
        GATEWAY_BACKEND_URL=tls_backend.url.replace("127.0.0.1", "localhost"), REQUESTS_CA_BUNDLE=certificate
    )
    for gateway in (untrusted, misnamed):
        assert gateway.post().status_code == 502
        assert "certificate" in gateway.request_lines[0]["backend_failures"][0].lower()
    assert not tls_backend.seen


def test_a_proxy_from_the_environment(serve, backend):
    gateway = serve(
        GATEWAY_BACKEND_URL="http://127.0.0.2:9/v1?api-version=1", HTTP_PROXY=backend.url.removesuffix("/v1")
    )
    assert gateway.post().ok
    assert backend.seen[0].path == "http://127.0.0.2:9/v1/chat/completions?api-version=1"


def test_the_trusted_authorities_may_be_a_folder(serve, tls_backend, certificate):
    subprocess.run(["openssl", "rehash", certificate.parent], check=True, capture_output=True)
    assert serve(GATEWAY_BACKEND_URL=tls_backend.url, REQUESTS_CA_BUNDLE=certificate.parent).post().ok


@pytest.mark.parametrize("says_goodbye", [False, True])
def test_a_client_that_leaves_over_tls_is_noticed(serve, backend, certificate, says_goodbye):
    gateway = serve(command=[*GUNICORN, "--certfile", certificate], wait=False)
    backend.script = Says(before=threading.Event())
    context = ssl.create_default_context(cafile=certificate)

    def connect():
        try:
            return socket.create_connection(("127.0.0.1", gateway.port), 30)
        except ConnectionError:
            return None

    body = json.dumps({"messages": HELLO})
    with context.wrap_socket(eventually(connect), server_hostname="127.0.0.1") as client:
        head = f"POST /v1/messages HTTP/1.1\r\nhost: a\r\nx-api-key: {KEY}\r\ncontent-length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        eventually(lambda: backend.seen)
        client.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):  # it sends TLS's goodbye, and leaves TCP open
            client.unwrap() if says_goodbye else client.recv(1)
        if not says_goodbye:
            client.close()
        assert backend.hung_up.wait(5)


@pytest.mark.parametrize("stream", [False, True])
def test_a_compressed_answer(gateway, backend, stream):
    says = Says("Hi")
    body = b"".join(says.events()) if stream else json.dumps(says.whole()).encode()
    backend.script = Answers(200, gzip.compress(body), {"content-encoding": "gzip"})
    assert summary(message_in(gateway.post(stream=stream).content)) == ["Hi"]
    backend.script = Answers(400, gzip.compress(b'{"error":"No moon."}'), {"content-encoding": "gzip"})
    assert gateway.post(stream=stream).json()["error"]["message"] == "No moon."


def test_a_dead_first_key_does_not_hide_the_models(serve, new_backend):
    backend, refusal = new_backend(), refuses("Incorrect API key provided.", 401)
    listing = backend.listing
    backend.listing = lambda path, headers: (
        listing(path, headers) if "good" in headers["authorization"] else refusal
    )
    gateway = serve(f'[backends.b]\nurl = "{backend.url}"\nkey = ["dead", "good"]')
    assert [model["id"] for model in gateway.get("/v1/models").json()["data"]] == ["small"]


@pytest.mark.parametrize(("size", "writes"), [(300, 1), (300_000, 2)])
def test_a_short_request_leaves_in_one_write_and_a_long_one_is_not_copied(backend, monkeypatch, size, writes):
    written, send = [], http.client.HTTPConnection.send
    monkeypatch.setattr(
        http.client.HTTPConnection, "send", lambda *both: (written.append(both[1]), send(*both))
    )
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}]}).encode()
    answer = Call(Adapter(backend.url), f"{backend.url}/chat/completions", {}, 5).fetch(body, 20)
    assert json.loads(answer)["choices"]
    assert len(written) == writes
    assert b"".join(written).endswith(b"\r\n\r\n" + body)
