import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import jsontext
from gateway.config.kinds import PROFILES
from gateway.errors import InvalidRequest
from tests.support.translation import (
    CITY,
    PICTURE,
    assistant,
    encoded,
    load,
    parse,
    result,
    text,
    tool,
    tool_use,
    translated,
    user,
)

PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}}


def roles(body):
    return [message["role"] for message in body["messages"]]


def names(body):
    return [each["function"]["name"] for each in body["tools"]]


def test_only_listed_fields_go_on_and_null_means_absent():
    body = translated(
        metadata={"user_id": "u"}, temperature=0, top_p=None, tools=None, thinking=None, top_k=3
    )
    assert body == {"messages": [{"role": "user", "content": "Hello"}], "temperature": 0, "model": "m"}


def test_top_k_goes_where_it_is_taken_and_is_reported_elsewhere():
    assert translated("vllm", top_k=3)["top_k"] == 3
    assert encoded(parse(top_k=3)).left_out == {"top_k"}


def test_system_blocks_are_joined_without_the_billing_line():
    system = [
        text("x-anthropic-billing-header: cc=1;"),
        text("One.\nx-anthropic-billing-header: 2\nTwo."),
        PICTURE,
    ]
    assert translated(system=[*system, text("Three.")])["messages"][0] == {
        "role": "system",
        "content": "One.\nTwo.\n\nThree.",
    }


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("generic", {"role": "user", "content": "<system>\nBe brief.\n</system>"}),
        ("openai", {"role": "system", "content": "Be brief."}),
    ],
)
def test_a_later_system_turn_stays_in_place(kind, written):
    for content in ("Be brief.", [text("Be brief.")]):
        assert (
            translated(kind, messages=[user("Hi"), {"role": "system", "content": content}])["messages"][1]
            == written
        )


def test_a_model_without_a_system_role_gets_one_user_turn():
    body = translated(options={"unsupported": {"system_role", "repeated_roles"}}, system="Rule.")
    assert body["messages"] == [{"role": "user", "content": "<system>\nRule.\n</system>\n\nHello"}]


def test_empty_turns_are_left_out_but_not_all_of_them():
    thought = {"type": "thinking", "thinking": "Hm", "signature": "x"}
    assert roles(translated(messages=[user("A"), assistant(thought), user(""), user("B")])) == [
        "user",
        "user",
    ]
    with pytest.raises(InvalidRequest, match="every turn is empty"):
        translated(system="Rule.", messages=[user("")])


def test_results_follow_their_calls_in_the_calls_order():
    turns = [
        user("Go"),
        assistant("Looking.", tool_use("a")),
        assistant(tool_use("b")),
        {"role": "system", "content": "Note"},
        user("Also", result("b", [PICTURE, text("Wet")], is_error=True)),
        user(result("a")),
    ]
    body = translated(messages=turns)
    assert roles(body) == ["user", "assistant", "tool", "tool", "user", "user", "user"]
    first, second, attached = body["messages"][2:5]
    assert (first["tool_call_id"], first["content"], second["tool_call_id"]) == ("a", "Dry", "b")
    assert second["content"].startswith("[The tool reported an error]")
    assert attached["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def test_calls_that_share_an_id_each_get_their_own_result():
    turns = [
        user("Go"),
        assistant(tool_use("a"), tool_use("a")),
        user(result("a", "Dry"), result("a", "Wet")),
    ]
    assert [message["content"] for message in translated(messages=turns)["messages"][2:]] == ["Dry", "Wet"]


def test_a_pdf_that_is_sent_as_an_image_is_still_read():
    assert encoded(parse(messages=[user(PDF | {"type": "image"})])).unread_pdfs == ["JVBE"]
    with pytest.raises(InvalidRequest, match="image media type"):
        translated(
            messages=[user({"type": "image", "source": PICTURE["source"] | {"media_type": "text/csv"}})]
        )


def test_a_forced_choice_among_deferred_tools_sends_them():
    assert names(translated(tools=[tool(defer_loading=True)], tool_choice={"type": "any"})) == ["forecast"]


def test_a_call_without_its_result_and_a_result_without_its_call():
    sent = encoded(parse(messages=[user("Go"), assistant(tool_use("a")), user(result("z", "Stray"))]))
    _, _, missing, stray = sent.body["messages"]
    assert (missing["tool_call_id"], stray["role"]) == ("a", "user")
    assert b"Stray" in jsontext.encode(stray)
    assert sent.left_out == {"tool_result"}


def test_arguments_keep_key_order_and_numbers_of_any_size():
    given = b'{ "z": 1e400, "a": [0.10000000000000000001, %b], "s": "\\uc548 \\\\u0041 \\ud83d" }' % (
        b"9" * 5000
    )
    body = json.dumps({"messages": [user("Go"), assistant(tool_use(x=1)), user(result())]}).encode()
    request = load(body.replace(b'{"x": 1}', given))
    arguments = encoded(request).body["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert arguments == f'{{"z":1e400,"a":[0.10000000000000000001,{"9" * 5000}],"s":"안 \\\\u0041 \ufffd"}}'


@pytest.mark.parametrize(
    ("block", "seen", "left_out"),
    [
        ({"type": "document", "title": "T", "source": {"type": "text", "data": "Tide"}}, "T]\nTide", set()),
        ({"type": "document", "source": {"type": "content", "content": [text("Tide")]}}, "Tide", set()),
        (
            {"type": "document", "source": {"type": "base64", "media_type": "text/csv", "data": "VGlkZQ=="}},
            "Tide",
            set(),
        ),
        ({"type": "search_result", "source": "wiki", "title": "T", "content": [text("Tide")]}, "Tide", set()),
        (
            {"type": "document", "source": {"type": "url", "url": "https://a.example/b"}},
            "not fetched",
            {"document"},
        ),
        ({"type": "image", "source": {"type": "file", "file_id": "f"}}, "left out", {"image"}),
        ({"type": "hologram", "content": [3]}, "hologram was left out", {"hologram"}),
    ],
)
def test_content_is_carried_or_leaves_a_note(block, seen, left_out):
    sent = encoded(parse(messages=[user(block)]))
    assert seen in sent.body["messages"][0]["content"]
    assert sent.left_out == left_out


def test_a_text_model_gets_a_note_for_an_image():
    sent = encoded(parse(messages=[user("See", PICTURE)]), vision=False)
    assert (
        sent.body["messages"][0]["content"]
        == "See\n\n[An image was left out here: this model reads only text.]"
    )
    assert sent.left_out == {"image"}


def test_an_image_url_cannot_name_a_file_of_the_back_end():
    with pytest.raises(InvalidRequest, match="must start with http"):
        translated(messages=[user({"type": "image", "source": {"type": "url", "url": "file:///a.png"}})])


def test_a_pdf_goes_as_a_file_only_where_it_is_taken_and_not_masked():
    request = parse(messages=[user(PDF)])
    assert encoded(request, "openai").body["messages"][0]["content"][0]["type"] == "file"
    assert encoded(request, "openai", {"mask": True}).unread_pdfs == ["JVBE"]
    assert "Tide" in encoded(request, pdf_texts={"JVBE": "Tide"}).body["messages"][0]["content"]


def test_a_deferred_tool_is_sent_once_it_is_named():
    tools = [tool("late", defer_loading=True), tool("never", defer_loading=True), tool()]
    loaded = [
        user("Go"),
        assistant(tool_use()),
        user(result(content=[{"type": "tool_reference", "tool_name": "late"}])),
    ]
    assert names(translated(tools=tools)) == ["forecast"]
    assert names(translated(tools=tools, messages=loaded)) == ["forecast", "late"]


def test_deferred_tools_are_all_sent_where_only_a_server_tool_could_load_them():
    search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert names(translated(tools=[search, tool(defer_loading=True)])) == ["forecast"]


def test_client_run_built_ins_get_schemas_and_the_others_are_reported():
    kinds = {"bash": "bash_20250124", "edit": "text_editor_20250728", "memory": "memory_20250818"}
    kinds |= {"computer": "computer_20250124", "web_search": "web_search_20250305"}
    sent = encoded(parse(tools=[{"name": name, "type": kind} for name, kind in kinds.items()]))
    body = json.loads(jsontext.encode(sent.body))
    assert names(body) == ["bash", "edit", "memory"]
    assert all("command" in each["function"]["parameters"]["properties"] for each in body["tools"])
    assert sent.left_out == {"tool:computer", "tool:web_search"}


def test_names_that_differ_only_in_the_middle_get_different_aliases():
    sent = names(
        translated(tools=[tool(f"{'a' * 50}{middle}{'b' * 50}") for middle in "xy"] + [tool("날씨.v2")])
    )
    assert len(set(sent)) == 3
    assert all(len(name) <= 64 and name.isascii() and "." not in name for name in sent)


def test_cleaning_a_schema_keeps_properties_and_data_that_are_named_like_keywords():
    properties = {"pattern": {"type": "string", "pattern": "x", "default": {"format": 1}}}
    body = translated("llamacpp", tools=[tool(input_schema={"type": "object", "properties": properties})])
    assert body["tools"][0]["function"]["parameters"]["properties"] == {
        "pattern": {"type": "string", "default": {"format": 1}}
    }


def test_a_named_tool_in_each_profile():
    forced = {"tools": [tool("other"), tool()], "tool_choice": {"type": "tool", "name": "forecast"}}
    assert translated(**forced)["tool_choice"] == {"type": "function", "function": {"name": "forecast"}}
    llamacpp = translated("llamacpp", **forced)
    assert (names(llamacpp), llamacpp["tool_choice"]) == (["forecast"], "required")
    ollama = translated("ollama", **forced)
    assert ollama["response_format"]["json_schema"]["schema"] == CITY
    assert "tools" not in ollama
    deepseek = translated("deepseek", thinking={"type": "adaptive"}, **forced)
    assert deepseek["thinking"] == {"type": "disabled"}
    assert "reasoning_effort" not in deepseek


def test_references_still_resolve_when_several_tools_share_one_schema():
    schema = {"type": "object", "properties": {"at": {"$ref": "#/$defs/place"}}, "$defs": {"place": CITY}}
    body = translated("ollama", tools=[tool(), tool("map", input_schema=schema)], tool_choice={"type": "any"})
    target = whole = body["response_format"]["json_schema"]["schema"]
    reference = whole["properties"]["call"]["anyOf"][1]["properties"]["arguments"]["properties"]["at"]["$ref"]
    for step in reference.split("/")[1:]:
        target = target[int(step) if step.isdigit() else step]
    assert target == CITY


@pytest.mark.parametrize(
    ("thinking", "effort", "kind", "sent"),
    [
        ("enabled", None, "generic", {"reasoning_effort": "medium"}),
        ("disabled", "ultra", "vllm", {"reasoning_effort": "high"}),
        ("adaptive", "sideways", "generic", {"reasoning_effort": "medium"}),
        (None, "sideways", "generic", {}),
        ("disabled", None, "generic", {}),
        ("disabled", None, "vllm", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
def test_thinking_and_effort(thinking, effort, kind, sent):
    body = translated(kind, thinking=thinking and {"type": thinking}, output_config={"effort": effort})
    assert {name: body[name] for name in body.keys() - {"model", "messages"}} == sent


def test_structured_output_is_strict_where_the_schema_allows_and_described_where_it_cannot_be_sent():
    def asking(schema, kind="generic"):
        return translated(kind, output_config={"format": {"type": "json_schema", "schema": schema}})

    assert "strict" not in asking(CITY)["response_format"]["json_schema"]
    assert asking(CITY | {"additionalProperties": False})["response_format"]["json_schema"]["strict"] is True
    deepseek = asking(CITY, "deepseek")
    assert deepseek["response_format"] == {"type": "json_object"}
    assert '"required":["city"]' in deepseek["messages"][0]["content"]


def test_prefill_in_each_profile():
    turns = [user("Count"), assistant("1, 2,")]
    assert translated(messages=turns)["messages"][-1] == {"role": "assistant", "content": "1, 2,"}
    assert translated("vllm", messages=turns)["continue_final_message"] is True
    assert translated("mistral", messages=turns)["messages"][-1]["prefix"] is True
    assert roles(translated("openai", messages=turns)) == ["user", "assistant", "user"]


def test_stops_go_only_to_a_back_end_that_reports_the_match_and_sees_only_answer_text():
    assert translated("vllm", stop_sequences=["END", ""])["stop"] == ["END"]
    for kind, more in (
        ("generic", {}),
        ("vllm", {"tools": [tool()]}),
        ("vllm", {"stop_sequences": [*"abcde"]}),
    ):
        body = translated(kind, **{"stop_sequences": ["END"]} | more)
        assert "stop" not in body
        assert body["stream"] is True


def test_extra_body_fields_yield_to_the_request():
    extra = {"body": {"temperature": 1, "min_p": 0.1, "chat_template_kwargs": {"style": "x"}}}
    body = encoded(parse(temperature=0.5, thinking={"type": "disabled"}), "vllm", extra).body
    assert (body["temperature"], body["min_p"]) == (0.5, 0.1)
    assert body["chat_template_kwargs"] == {"style": "x", "enable_thinking": False}


@st.composite
def rounds(draw):
    """An assistant turn, and all that the client sends after it."""
    ids = draw(st.lists(st.uuids().map(str), max_size=3, unique=True))
    thought = {"type": "thinking", "thinking": "Hm", "signature": "x"}
    said = [*draw(st.sampled_from([[], [thought]])), "Well", *map(tool_use, ids)]
    contents = st.sampled_from(["Dry", [], [PICTURE], [text("A"), text("B")]])
    answers = draw(st.permutations([*(result(id, draw(contents)) for id in ids), "And?"]))
    return [
        assistant(*said),
        user(*answers),
        *draw(st.sampled_from([[], [{"role": "system", "content": "S"}]])),
    ]


@given(st.lists(rounds(), max_size=4), st.sampled_from([kind for kind in PROFILES if kind != "anthropic"]))
def test_each_turn_translates_to_a_prefix_of_the_next(conversation, kind):
    turns, before = [user("Go")], []
    for more in [[], *conversation]:
        turns += more
        now = translated(kind, system="Rule.", messages=turns)["messages"]
        assert now[: len(before)] == before
        before = now
