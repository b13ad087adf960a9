"""TLS and proxies between the gateway and a back end."""

import datetime
import ipaddress
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.backend import Says
from tests.support.server import events_of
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
    tls_backend.script = Says("a" * 3_000_000, "b")
    for stream in (False, True):
        response = gateway.post(stream=stream, max_tokens=32_000, messages=[user("x" * 3_000_000)])
        assert summary(message_in(response.content)) == ["a" * 3_000_000 + "b"]
    assert tls_backend.seen[0].connection == tls_backend.seen[1].connection

    tls_backend.script = Says("First", threading.Event())
    with gateway.post(stream=True) as response:
        assert any(event["type"] == "content_block_delta" for event in events_of(response))
    assert tls_backend.hung_up.wait(20)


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
