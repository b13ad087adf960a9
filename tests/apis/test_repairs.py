"""Tool calls that arrive in a poor state, or as text."""

import json

import pytest

from tests.support.backend import Says, call, chunk
from tests.support.translation import (
    answered,
    chat_reply,
    message_in,
    parse,
    prompt_for,
    reply,
    reply_bytes,
    sent_before_the_end,
    summary,
    tool,
)

OSLO, LIMA = ("forecast", {"city": "Oslo"}), ("forecast", {"city": "Lima"})
WHOLE = '{"city":"Oslo"}'
both_ways = pytest.mark.parametrize("stream", [False, True])
each_way = pytest.mark.parametrize(("stream", "eager"), [(False, False), (True, False), (True, True)])


def calling(*pieces, name="forecast", finish="tool_calls"):
    return Says(call(name, ""), *(call(None, piece, id=None) for piece in pieces), finish=finish)


def typed(**properties):
    return {"type": "object", "properties": properties}


@each_way
@pytest.mark.parametrize(
    "pieces",
    [
        ["{}", '{"city":', '"Oslo"}'],
        ["{", "}", '""', WHOLE],
        [WHOLE, "{}"],
        [WHOLE, '{"city": "Oslo"}'],
        ['{"city":"Os', 'lo"}{"ci', 'ty":"Oslo"}'],
        ['{"ci', '{"city":"Os', WHOLE],
        [WHOLE[:size] for size in range(1, len(WHOLE) + 1)],
        ['{"city":', '"Os', WHOLE],
        [json.dumps(WHOLE)],
        [json.dumps(json.dumps(WHOLE))],
        [f"```json\n{WHOLE}\n```"],
        [WHOLE, "<|call|>"],
    ],
)
def test_arguments_are_found(pieces, stream, eager):
    assert summary(reply(calling(*pieces), stream, tools=[tool(eager_input_streaming=eager)])) == [OSLO]
    assert chat_reply(calling(*pieces), stream, tools=[tool()]).calls == [OSLO]


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [call("forecast", '{"city":'), call(None, '"Oslo"}', id=None), call("forecast", WHOLE)],
        [call("forecast", WHOLE), call("forecast", WHOLE, id=None), call("forecast", WHOLE)],
        [call("forecast", WHOLE), call("forecast", WHOLE, 1)],
        [call("forecast", "{}"), call("forecast", '{"city":'), call("forecast", '"Oslo"}')],
        [call("forecast", '{"city":'), call("forecast", WHOLE)],
        [call("forecast", WHOLE), chunk(None, message=call("forecast", WHOLE, None))],
    ],
)
def test_a_repeated_call_runs_once(steps, eager):
    assert summary(reply(Says(*steps), True, tools=[tool(eager_input_streaming=eager)])) == [OSLO]


@pytest.mark.parametrize("ids", [("a", "b"), (None, None)])
def test_calls_that_are_alike_on_purpose_both_run(ids):
    assert summary(reply(Says(*(call("forecast", WHOLE, 0, id) for id in ids)), True)) == [OSLO, OSLO]


def test_what_a_server_resends_does_not_count_as_a_runaway_answer():
    text = json.dumps({"city": "word " * 400})
    request = parse(stream=True, tools=[tool()])
    says = calling(*(text[:size] for size in range(4, len(text) + 4, 4)))
    assert summary(message_in(answered(request, prompt_for(request), says.events(), cap=1000))) == [
        ("forecast", json.loads(text))
    ]


@each_way
def test_a_nested_object_is_no_resend(stream, eager):
    says = calling('{"a":', '{"a":1}', "}")
    assert summary(reply(says, stream, tools=[tool(eager_input_streaming=eager)])) == [
        ("forecast", {"a": {"a": 1}})
    ]


@both_ways
@pytest.mark.parametrize("finish", ["length", "tool_calls"])
@pytest.mark.parametrize(
    "text", ['{"city":"Os', '{"a":{"a":1}', '"{\\"city\\":\\"Os"', WHOLE + '{"city":"Li']
)
def test_cut_off_json_is_never_completed(text, finish, stream):
    blocks = summary(reply(calling(text, finish=finish), stream, tools=[tool()]))
    assert blocks == [("forecast", {"_malformed_arguments": text})]


@each_way
@pytest.mark.parametrize(
    ("name", "mended"),
    [
        ("forecast<|channel|>commentary", "forecast"),
        ("functions.forecast:0", "forecast"),
        (" Forecast\n", "forecast"),
        ("forecastforecast", "forecast"),
        ("default_api.getTime", "get_time"),
        ("Read", "Read"),
        ("READ", "READ"),
        ("forecasts", "forecasts"),
        ("other.forecast", "other.forecast"),
    ],
)
def test_a_name_is_mended_if_one_tool_fits(name, mended, stream, eager):
    tools = [tool(each, eager_input_streaming=eager) for each in ("forecast", "get_time", "Read", "read")]
    assert summary(reply(calling(WHOLE, name=name), stream, tools=tools)) == [(mended, OSLO[1])]


INTEGER, STRING = {"type": "integer"}, {"type": "string"}
NODE = {"$ref": "#/$defs/node"}


@each_way
@pytest.mark.parametrize(
    ("schema", "given", "mended"),
    [
        (INTEGER, "3", 3),
        (INTEGER, "3.0", 3),
        (INTEGER, "3.5", "3.5"),
        (INTEGER, "007", "007"),
        (INTEGER, "9" * 400, int("9" * 400)),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, "1", "1"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": ["integer", "string"]}, "3", "3"),
        ({}, "3", "3"),
        (STRING, 3, 3),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "null", None),
        ({"anyOf": [INTEGER, STRING]}, "3", "3"),
        ({"anyOf": [typed(a=INTEGER), {"type": "null"}]}, {"a": "1"}, {"a": 1}),
        ({"anyOf": [typed(a=INTEGER), typed(a=STRING)]}, {"a": "1"}, {"a": "1"}),
        ({"type": "array", "items": typed(a=INTEGER)}, '[{"a":"1","b":"2"}]', [{"a": 1, "b": "2"}]),
        ({"type": "array"}, '["cut', '["cut'),
        ({"prefixItems": [STRING], "items": INTEGER}, ["1", "2"], ["1", 2]),
        ({"additionalProperties": INTEGER}, {'"}\\': "1"}, {'"}\\': 1}),
        (NODE, {"next": {"n": "1", "next": '{"n":"2"}'}}, {"next": {"n": 1, "next": {"n": 2}}}),
        ({"$ref": "#/$defs/loop"}, "3", "3"),
        ({"$ref": "https://example.org/integer"}, "3", "3"),
    ],
)
def test_quotes_go_only_where_a_string_cannot_be(schema, given, mended, stream, eager):
    definitions = {"node": typed(n=INTEGER, next=NODE), "loop": {"anyOf": [{"$ref": "#/$defs/loop"}] * 9}}
    offered = tool(input_schema=typed(v=schema) | {"$defs": definitions}, eager_input_streaming=eager)
    blocks = summary(reply(calling(*json.dumps({"v": given})), stream, tools=[offered]))
    assert json.dumps(blocks) == json.dumps([("forecast", {"v": mended})])


@each_way
def test_a_line_break_in_a_string_is_escaped(stream, eager):
    blocks = summary(
        reply(calling('{"city":"a\n', '\tb"}'), stream, tools=[tool(eager_input_streaming=eager)])
    )
    assert blocks == [("forecast", {"city": "a\n\tb"})]


def test_eager_arguments_wait_only_for_a_value_that_may_lose_its_quotes():
    offered = tool(input_schema=typed(n=INTEGER, text=STRING), eager_input_streaming=True)
    steps = [call("forecast", '{"n":"1'), call(None, '2","text":"Once upon')]
    assert sent_before_the_end(steps[:1], tools=[offered]) == '{"n":'
    assert sent_before_the_end(steps, tools=[offered]) == '{"n":12,"text":"Once upon'


PLAN = tool("plan", input_schema=typed(city=STRING, days=INTEGER))
ARGUMENTS = '{"city": "7", "days": 2}'
HERMES = f'<tool_call>\n{{"name": "plan", "arguments": {ARGUMENTS}}}\n</tool_call>'
QWEN = "<function=plan>\n<parameter=city>\n7\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>"
INVOKE = '<invoke name="plan">\n<parameter name="city">7</parameter>\n'
INVOKE += '<parameter name="days">2</parameter></invoke>'
FAMILIES = [
    HERMES,
    HERMES.removesuffix("</tool_call>"),
    f'<tool_call>{{"arguments": {json.dumps(ARGUMENTS)}, "name": "plan"}}</tool_call>',
    QWEN,
    f"<tool_call>\n{QWEN}\n</tool_call>",
    "<tool_call>plan\n<arg_key>city</arg_key>\n<arg_value>7</arg_value>"
    "<arg_key>days</arg_key><arg_value>2</arg_value>\n</tool_call>",
    f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="plan">\n'
    '<｜DSML｜parameter name="city" string="true">7</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>\n'
    '</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>plan<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>plan\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
    f"<|tool_calls_section_begin|><|tool_call_begin|>functions.plan:0<|tool_call_argument_begin|>{ARGUMENTS}"
    "<|tool_call_end|><|tool_calls_section_end|>",
    f"[TOOL_CALLS]plan[ARGS]{ARGUMENTS}",
    f"[TOOL_CALLS]plan[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
    f'[TOOL_CALLS] [{{"name": "plan", "arguments": {ARGUMENTS}, "id": "a1b2c3d4e"}}]',
    f'<|python_tag|>{{"name": "plan", "parameters": {ARGUMENTS}}}<|eom_id|>',
    f"<function=plan>{ARGUMENTS}</function>",
    f"<|channel|>commentary to=functions.plan <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    f"<|start|>assistant to=functions.plan<|channel|>commentary json<|message|>{ARGUMENTS}",
]  # fmt: skip


def every_cut(text):
    return [(Says(text), False), (Says(*text), True), (Says(text[:-7], text[-7:]), True)]


@pytest.mark.parametrize("markup", FAMILIES)
def test_calls_written_as_text(markup):
    planned = ("plan", {"city": "7", "days": 2})
    before = "A `<tool_call>` [1] or <tool_call> tag:\n```\n<function=plan>\n```\n"
    for says, stream in every_cut(before + markup):
        message = reply(says, stream, tools=[PLAN])
        assert (summary(message), message["stop_reason"]) == ([before, planned], "tool_use")
    for says, stream in every_cut(f"\n{markup}\n{markup}\n"):
        assert summary(reply(says, stream, tools=[PLAN])) == [planned, planned]
        got = chat_reply(says, stream, tools=[PLAN])
        assert (got.text, got.calls, got.finish) == ("", [planned, planned], "tool_calls")


@pytest.mark.parametrize("markup", FAMILIES)
def test_markup_that_is_no_call_stays_text(markup):
    cut = markup[: markup.rindex("2") + 1]
    unknown = markup.replace("plan", "plot")
    for text in (f"{markup} is how.", f"```xml\n{markup}", f"~~~\n{markup}", cut, unknown, unknown + markup):
        for says, stream in every_cut(text):
            assert summary(reply(says, stream, tools=[PLAN])) == [text]


@both_ways
def test_when_text_is_not_searched_for_calls(stream):
    assert summary(reply(Says(HERMES), stream)) == [HERMES]
    assert summary(reply(Says(HERMES), stream, tools=[PLAN], tool_choice={"type": "none"})) == [HERMES]
    assert summary(reply(Says(HERMES, finish="length"), stream, tools=[PLAN])) == [HERMES]
    assert summary(reply(Says(HERMES, call("forecast", WHOLE)), stream, tools=[PLAN, tool()])) == [
        HERMES,
        OSLO,
    ]
    request = parse(tools=[PLAN], stream=stream)
    prompt = prompt_for(request, backend={"profile": {"text_calls": False}})
    assert summary(message_in(answered(request, prompt, Says(HERMES).events()))) == [HERMES]


def test_a_tags_value_is_raw_text():
    value = '\n  a < b && "</parameter>" \\n </function>\n' * 20
    for says, stream in every_cut(f"<function=plan>\n<parameter=city>\n{value}\n</parameter>\n</function>"):
        assert summary(reply(says, stream, tools=[PLAN])) == [("plan", {"city": value})]


@both_ways
def test_numbers_of_any_size_survive_every_repair(stream):
    digits = "7" * 5000
    for says in (
        calling(json.dumps(f'{{"days":"{digits}"}}'), name="plan"),
        Says(HERMES.replace("2", digits)),
    ):
        pieces = says.events() if stream else [json.dumps(says.whole()).encode()]
        assert f'"days":{digits}}}'.encode() in reply_bytes(pieces, stream=stream, tools=[PLAN]).replace(
            b"\\", b""
        )


@pytest.mark.parametrize("text", ["Hello", "a < b, x[0] <div>", "The <tool_call> tag is", f"{HERMES} So"])
def test_ordinary_text_is_not_delayed(text):
    assert sent_before_the_end(list(text), tools=[PLAN]) == text


@both_ways
def test_a_call_that_ends_the_reasoning_counts_if_nothing_follows(stream):
    thought, planned = f"Hm\n{HERMES}", ("plan", {"city": "7", "days": 2})
    for steps in ([{"reasoning": thought}], [f"<think>{thought}"]):
        assert summary(reply(Says(*steps), stream, tools=[PLAN])) == [(thought,), planned]
    assert summary(reply(Says({"reasoning": thought}, "No."), stream, tools=[PLAN])) == [(thought,), "No."]
