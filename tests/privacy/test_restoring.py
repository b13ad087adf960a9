import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.masking.identifiers import Identifiers, secret_parts
from gateway.apis.chat.layout import LAYOUT
from gateway.privacy import KINDS, Masker
from gateway.privacy.placeholders import Placeholders, keyed_hash

ADDRESS = "ana@example.com"
quick = settings(derandomize=True, deadline=None, database=None)


def in_pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


@quick
@given(st.lists(st.tuples(st.text(), st.sampled_from(KINDS), st.integers()), max_size=4), st.integers(1, 30))
def test_an_echo_returns_any_text_and_sees_no_planted_identifier(send, plan, size):
    text, secrets = "", []
    for filler, kind, seed in plan:
        label, value = getattr(Identifiers(random.Random(seed)), kind)()
        text += f"{filler};\n{label}{value};\n" if kind != "private_key" else f"{filler}\n{value}\n"
        secrets += secret_parts(kind, value)
    exchange = send(text)
    assert not [secret for secret in secrets if secret in exchange.sent]
    assert exchange.restore(in_pieces(exchange.sent, size)) == text
    arguments = in_pieces(json.dumps({"text": exchange.sent}), size)
    assert json.loads(exchange.restore(arguments, json=True)) == {"text": text}


@quick
@given(st.data())
def test_lookalikes_and_fragments_survive_an_echo_in_text_and_arguments(masker, send, data):
    real = send(ADDRESS).sent
    escaped = send(f"{ADDRESS} {real}").sent.split()[1]
    fragments = [ADDRESS, real, escaped, real[:9], real[5:], "EMAIL", "536-90-4399", *' \n"\\_n0', "\\u0040"]
    text = "".join(data.draw(st.lists(st.sampled_from(fragments), max_size=12)))
    exchange = send(text)
    assert exchange.restore(exchange.sent) == exchange.restore([exchange.sent]) == text

    message = {"function_call": {"arguments": json.dumps([text])}}
    sent = masker.begin("acme").mask({"messages": [message]}, LAYOUT)["messages"][0]["function_call"][
        "arguments"
    ]
    assert json.loads(sent) == [exchange.sent]


def test_a_lookalike_is_sent_as_it_is_and_not_counted(send):
    exchange = send("EMAIL_0123456789ab")
    assert (exchange.sent, exchange.counts) == ("EMAIL_0123456789ab", {})


def test_placeholders_depend_on_the_value_the_organisation_and_the_secret(send):
    def placeholder(secret=b"one", organisation="acme", value=ADDRESS):
        return send(value, organisation, Masker(secret)).sent

    assert placeholder() == placeholder()
    others = (
        placeholder(secret=b"two"),
        placeholder(organisation="other"),
        placeholder(value="bo@example.com"),
    )
    assert len({placeholder(), *others}) == 4


def test_values_whose_tags_collide_get_different_placeholders(monkeypatch):
    monkeypatch.setattr("gateway.privacy.placeholders._TAG_LENGTH", 2)
    placeholders = Placeholders(keyed_hash(b"key"))
    issued = [placeholders.issue("email", str(value)) for value in range(100)]
    assert len(set(issued)) == 100
    assert issued == [placeholders.issue("email", str(value)) for value in range(100)]


@pytest.mark.parametrize("length", range(1, 18))
def test_the_start_of_a_placeholder_is_held_until_it_turns_out_to_be_none(send, length):
    exchange = send(ADDRESS)
    restorer, start = exchange.masking.restorer(json=False), exchange.sent[:length]
    assert restorer.feed(f"To {start}") == "To "
    assert restorer.feed("z") == f"{start}z"
    assert (restorer.feed(start), restorer.flush()) == ("", start)


def test_nothing_else_is_held(send):
    exchange = send(ADDRESS)
    restorer = exchange.masking.restorer(json=False)
    other_digit = "1" if exchange.sent[6] == "0" else "0"
    for text in ("PHONE_", "Every", f"EMAIL_{other_digit}"):
        assert restorer.feed(text) == text
    assert restorer.feed(exchange.sent) == ADDRESS


def test_values_are_escaped_in_arguments(send):
    value = 'pw<"a\\b"\n\tç>'
    exchange = send(value, masker=Masker(b"secret", patterns={"password": "pw<[^>]+>"}))
    assert exchange.counts == {"password": 1}
    assert json.loads(exchange.restore(json.dumps(exchange.sent), json=True)) == value


@pytest.mark.parametrize("change", [str.lower, str.upper, str.swapcase, str.title])
def test_a_placeholder_is_restored_in_any_letter_case(send, change):
    exchange = send(ADDRESS)
    assert exchange.restore(change(exchange.sent)) == ADDRESS
    text = f"{ADDRESS} {change(exchange.sent)}"
    assert send(text).restore(send(text).sent) == text


NUMBERS = st.sampled_from([2155550102, 536904399, 4111111111111111, 4111111111111111.0, -4111111111111111])
STRINGS = st.lists(
    st.sampled_from([ADDRESS, "2155550102", "password=", "q7Zk\\P2mX", "phone,ssn\n", '"phone": 2155550102}'])
    | st.sampled_from(' "\\\n\x1e,😀\ud83d')
    | st.text(max_size=3),
    max_size=5,
).map("".join)
KEYS = st.sampled_from(["phone", "ssn", "password", "card", "call_id"]) | STRINGS
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | NUMBERS
    | STRINGS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(quick, max_examples=200)
@given(st.dictionaries(KEYS, VALUES, max_size=4), st.booleans(), st.integers(1, 30))
def test_arguments_built_from_masked_input_return_equal_with_their_types(masker, arguments, ascii_only, size):
    def types(value):
        if isinstance(value, dict | list):
            return [types(each) for each in (value.values() if isinstance(value, dict) else value)]
        return "number" if type(value) in (int, float) else type(value)

    masking, written = masker.begin("acme"), json.dumps(arguments, ensure_ascii=ascii_only)
    body = masking.mask({"messages": [{"function_call": {"arguments": written}}]}, LAYOUT)
    seen = json.loads(body["messages"][0]["function_call"]["arguments"])
    assert types(seen) == types(arguments)
    restorer = masking.restorer(json=True)
    returned = "".join(map(restorer.feed, in_pieces(json.dumps(seen), size))) + restorer.flush()
    assert json.dumps(json.loads(returned)) == json.dumps(arguments)
