import json

import msgspec
import pytest

from gateway.privacy.layout import JSON_TEXT, OPAQUE, TEXT, Layout, by_field, shape

ADDRESS = "ana@example.com"
SOURCE = by_field("type", {"base64": shape("data")}, shape())
BLOCK = by_field(
    "type",
    {
        "thinking": OPAQUE,
        "tool_use": shape("id", input=TEXT),
        "call": shape(arguments=JSON_TEXT),
        "document": shape(source=SOURCE),
    },
    shape(),
)
BLOCKS = Layout(shape("model", system=BLOCK), "turns", shape("role", content=BLOCK), preamble=("system",))


def request_with(text, number):
    blocks = [
        {"type": "thinking", "thinking": ADDRESS},
        {"type": "tool_use", "id": ADDRESS, "input": {"id": text}},
        {"type": "call", "arguments": json.dumps({"to": f"\n{text}"})},
        {"type": "document", "source": {"type": "base64", "data": ADDRESS}},
        {"type": "document", "source": {"type": "text", "data": text}},
        {"type": ["odd"], "text": number},
    ]
    return {"model": ADDRESS, "turns": [{"content": blocks}, {"content": text}], "system": f"SSN {number}"}


def undecoded_below(depth, value):
    if depth and isinstance(value, dict):
        return {name: undecoded_below(depth - 1, each) for name, each in value.items()}
    if depth and isinstance(value, list):
        return [undecoded_below(depth - 1, each) for each in value]
    return value if depth else msgspec.Raw(json.dumps(value).encode())


@pytest.mark.parametrize("depth", range(1, 9))
def test_a_layout_follows_types_whatever_is_still_undecoded(masker, send, depth):
    masked = masker.begin("acme").mask(undecoded_below(depth, request_with(ADDRESS, "536904399")), BLOCKS)
    expected = request_with(send(ADDRESS).sent, send("SSN 536904399").sent.removeprefix("SSN "))
    assert json.loads(msgspec.json.encode(masked)) == expected


def test_the_same_bytes_are_masked_wherever_they_are_not_opaque(masker):
    class Signed(dict):
        pass

    layout = Layout({}, "turns", lambda turn: OPAQUE if isinstance(turn, Signed) else TEXT)
    for kind in (Signed, dict, Signed):
        masked = masker.begin("acme").mask({"turns": [kind(text=ADDRESS)]}, layout)
        assert (ADDRESS in json.dumps(masked)) == (kind is Signed)


def test_one_more_text_is_masked_with_what_the_request_taught(send):
    exchange = send("SSN 536904399")
    query = exchange.masking.mask_text(f"who has 536904399 or {ADDRESS}")
    assert query == f"who has {exchange.sent.removeprefix('SSN ')} or {send(ADDRESS).sent}"
    assert exchange.restore([query]) == f"who has 536904399 or {ADDRESS}"
