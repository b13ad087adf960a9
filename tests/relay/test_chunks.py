"""Taking chunks in one step gives the bytes, and the errors, that urllib3 gives."""

import gzip
import http.client
import io
from types import SimpleNamespace

import pytest
import urllib3
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.transport.chunks import ArrivedChunks

NEXT = b"HTTP/1.1 200 the next response"
BODIES = st.lists(
    st.sampled_from([b"data: a\n\n", b"0", b"x" * 26, b"y" * 300, b"a\r\n", b"1\r\nb\r\n", b"\r"])
)
SIZES = st.sampled_from([b"%x"] * 8 + [b"%X", b"%04x", b"%x;name=value", b"+%x", b"%x0"])


def opened(wire, buffer=8192, **headers):
    reader = io.BufferedReader(
        io.BytesIO(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + wire), buffer
    )
    reader.close = lambda: None
    original = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: reader), method="POST")
    original.begin()
    headers["transfer-encoding"] = "chunked"
    return urllib3.HTTPResponse(original, headers, preload_content=False, original_response=original), reader


def arriving(response, most):
    chunks = ArrivedChunks(response)
    for piece in response.read_chunked(most, decode_content=True):
        yield piece
        while chunks.are_next and (more := chunks.take()[0]):
            yield more


def outcome(read, wire, buffer):
    (response, reader), pieces = opened(wire, buffer), []
    try:
        pieces += read(response)
    except urllib3.exceptions.HTTPError as error:
        return b"".join(pieces), type(error)
    return b"".join(pieces), reader.read()


def framed(bodies):
    return b"".join(b"%x\r\n%b\r\n" % (len(body), body) for body in bodies) + b"0\r\n\r\n"


@settings(max_examples=300)
@given(BODIES, st.sampled_from([7, 64, 8192]), st.data())
def test_any_framing_cut_anywhere(bodies, buffer, data):
    wire = b"".join(data.draw(SIZES) % len(body) + b"\r\n%b\r\n" % body for body in bodies)
    wire = (wire + b"0\r\n\r\n" + NEXT)[: data.draw(st.none() | st.integers(0, len(wire)))]
    by_urllib3 = outcome(lambda response: response.read_chunked(100), wire, buffer)
    assert outcome(lambda response: arriving(response, 100), wire, buffer) == by_urllib3


def test_what_has_arrived_comes_as_one_piece():
    response, _ = opened(framed([b"token"] * 50))
    assert list(arriving(response, 100)) == [b"token", b"token" * 49]


@pytest.mark.parametrize(
    ("rest", "is_drained"), [(b"", True), (b"5", False), (b"5\r\ntok", False), (b"0\r\n\r\n", False)]
)
def test_it_says_whether_more_is_buffered(rest, is_drained):
    response, _ = opened(b"5\r\ntoken\r\n" * 3 + rest)
    pieces = response.read_chunked(100)
    assert (next(pieces), ArrivedChunks(response).take()) == (b"token", (b"token" * 2, is_drained))


def test_a_compressed_body_is_decompressed():
    packed = gzip.compress(b"token" * 50)
    response, _ = opened(framed([packed[:15], packed[15:20], packed[20:]]), **{"content-encoding": "gzip"})
    assert b"".join(arriving(response, 100)) == b"token" * 50
