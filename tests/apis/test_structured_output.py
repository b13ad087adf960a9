import itertools
import json
from types import SimpleNamespace

import pytest
from msgspec import Raw

from gateway.errors import InvalidRequest
from gateway.relay.rules.base import UnusableAnswer
from gateway.relay.rules.structured import validator
from tests.support.backend import Says, call
from tests.support.translation import (
    CITY,
    assistant,
    chat_reply,
    reply,
    sent_before_the_end,
    summary,
    tool,
    translated,
    user,
)

OSLO = '{"city": "Oslo"}'
both_ways = pytest.mark.parametrize("stream", [False, True])


def wanting(schema=CITY):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def fits(schema, text):
    try:
        return summary(reply(Says(text), False, **wanting(schema))) == [text]
    except UnusableAnswer as error:
        assert error.is_charged
        return False


@both_ways
@pytest.mark.parametrize(
    "text", ["Oslo.", "", OSLO[:-1], OSLO + " Enjoy!", f"Here: {OSLO}", "[]", '{"city":NaN}']
)
def test_prose_never_passes(text, stream):
    with pytest.raises(UnusableAnswer):
        reply(Says(*text), stream, **wanting())
    with pytest.raises(UnusableAnswer):
        chat_reply(Says(*text), stream, response_format={"type": "json_object"})


@both_ways
@pytest.mark.parametrize(
    "text", [OSLO, f"```json\n{OSLO}\n```\n", f"<think>Hm</think>{OSLO}", f"Hm\n</think>\n{OSLO}"]
)
def test_json_is_taken_out_of_its_wrapping(text, stream):
    assert summary(reply(Says(*text), stream, **wanting()))[-1] == OSLO


@both_ways
def test_what_is_not_checked(stream):
    assert reply(Says(OSLO[:5], finish="length"), stream, **wanting())["stop_reason"] == "max_tokens"
    assert reply(Says({"refusal": "No."}), stream, **wanting())["stop_reason"] == "refusal"
    says = Says("Let me look.", call("forecast", "{}"))
    assert summary(reply(says, stream, tools=[tool()], **wanting())) == ["Let me look.", ("forecast", {})]


@both_ways
def test_a_prefill_is_part_of_the_json(stream):
    turns = [user("Where?"), assistant(OSLO[:8])]
    assert summary(reply(Says(OSLO[8:]), stream, messages=turns, **wanting())) == [OSLO[8:]]


def test_json_streams_and_prose_waits():
    assert sent_before_the_end(list(OSLO[:8]), **wanting()) == OSLO[:8]
    assert sent_before_the_end(list("It is Oslo"), **wanting()) == ""


DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, "0.07", "0.071"),
        ({"type": "integer"}, "7" * 5000, "1.5"),
        ({"type": "integer"}, "1.0", "true"),
        ({"uniqueItems": True}, '[1, true, "1", {"a": 1}]', '[{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]'),
        ({"pattern": r"^\p{L}\u00e9$"}, '"Ré"', '"1é"'),
        ({"pattern": r"^(?!\.)(?=.*\d)[\w.]+$"}, '"a.1"', '".a1"'),
        ({"patternProperties": {"^x": {"const": 1}}, "additionalProperties": False}, '{"xa": 1}', '{"a": 1}'),
        ({"$id": "https://example.org/a", "items": {"$ref": "#"}, "type": "array"}, "[[]]", "[[1]]"),
        ({"items": [{"type": "string"}]}, '["a", 1]', "[1]"),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        ({"allOf": [CITY], "unevaluatedProperties": False}, OSLO, '{"city": "", "a": 1}'),
        ({"pattern": "^(a+)+$"}, '"aa"', json.dumps("a" * 80 + "!")),
        ({"items": {"$schema": DRAFT_7, "pattern": "^(a+)+$"}}, '["aa"]', json.dumps(["a" * 80 + "!"])),
    ],
)
def test_the_schema_decides(schema, good, bad):
    assert fits(schema, good) and not fits(schema, bad)


@pytest.mark.parametrize(
    "link",
    [
        lambda next: {"allOf": [next, next]},
        lambda next: {"unevaluatedProperties": False, "dependentSchemas": {"city": next}} | next,
    ],
)
def test_a_schema_of_endless_work_is_stopped(link, monkeypatch):
    monkeypatch.setattr(validator, "_SECONDS_PER_BYTE", 0)
    chain = {f"s{n}": link({"$ref": f"#/$defs/s{n + 1}"}) for n in range(40)} | {"s40": {}}
    with pytest.raises(UnusableAnswer, match="too much work"):
        reply(Says(OSLO), False, **wanting({"$defs": chain, "$ref": "#/$defs/s0"}))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type"),
        ({"$defs": {"a": {"required": "a"}}}, "required"),
        ({"pattern": "("}, "not valid"),
        ({"patternProperties": {r"(a)\1": {}}}, "backtracking"),
        ({"$ref": "#/$defs/missing"}, "leads nowhere"),
        ({"$ref": "other.json"}, "leads nowhere"),
        ({"items": {"$ref": "https://example.invalid/schema"}}, "into the schema itself"),
        ({"enum": ["a" * 600_000]}, "larger than"),
    ],
)
def test_an_unusable_schema_is_the_clients_fault(schema, cause):
    with pytest.raises(InvalidRequest, match=cause):
        translated(**wanting(schema))


@pytest.mark.parametrize("cause", ["the garbage collector", "other requests"])
def test_a_check_is_not_blamed_for_time_that_is_not_its_own(cause, monkeypatch):
    readings, pauses = itertools.count(), []
    if cause == "other requests":
        monkeypatch.setattr(validator, "checkpoint", lambda: pauses.append(1))
        clock = SimpleNamespace(thread_time=lambda: len(pauses))
    else:
        clock = SimpleNamespace(thread_time=lambda: next(readings) > 2)
    monkeypatch.setattr(validator, "time", clock)
    schema = Raw(b'{"type": "array", "items": {"uniqueItems": true}}')
    validator.check_schema(schema)
    assert validator.fault_of("[[1, 2], [3, 4], [5, 6]]", schema) is None
