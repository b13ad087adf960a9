"""Masking, as clients and back ends see it."""

import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.backend import Answers, FakeBackend, Says, call, refuses
from tests.support.pdf import document, pdf, words
from tests.support.server import Server
from tests.support.translation import assistant, message_in, result, summary, tool, tool_use, user

EMAIL = "ana.lima@correio.com.br"
IDENTIFIERS = [EMAIL, "+55 11 91234-5678", "4111 1111 1111 1111", "529.982.247-25", "DE89370400440532013000"]


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    with contextlib.closing(FakeBackend()) as backend:
        variables = {
            "GATEWAY_BACKEND_KIND": "vllm",
            "GATEWAY_BACKEND_MASK": 1,
            "GATEWAY_REQUESTS_PER_MINUTE": 10**5,
        }
        server = Server(tmp_path_factory.mktemp("masked"), GATEWAY_BACKEND_URL=backend.url, **variables)
        with server.running():
            yield server, backend


def echo(size):
    """A model that repeats the user's text as its reasoning, its answer and a call's argument."""

    def script(body):
        heard = body["messages"][0]["content"]
        arguments = json.dumps({"text": heard})
        said = [heard[at : at + size] for at in range(0, len(heard), size)]
        calls = [call("say", arguments[at : at + size]) for at in range(0, len(arguments), size)]
        return Says(*({"reasoning_content": piece} for piece in said), *said, *calls)

    return script


fillers = st.sampled_from(
    ["EMAIL_3f9a1c07be52", "EMAIL_", '"', "\\", "\n", "연락처", "です", "v1.2.3"]
) | st.text(max_size=3)
texts = st.lists(st.tuples(fillers, st.sampled_from(IDENTIFIERS)), min_size=1, max_size=4).map(
    lambda pairs: "Say" + "".join(f"{filler}, ({identifier}); " for filler, identifier in pairs)
)


@settings(max_examples=60)
@given(texts, st.integers(1, 30), st.booleans(), st.booleans())
def test_an_echo_returns_any_text_unchanged_and_never_sees_an_identifier(masked, text, size, stream, eager):
    gateway, backend = masked
    backend.reset()
    backend.script = echo(size)
    response = gateway.post(
        stream=stream, messages=[user(text)], tools=[tool("say", eager_input_streaming=eager)]
    )
    assert summary(message_in(response.content)) == [(text,), text, ("say", {"text": text})]

    chat = {"model": "small", "messages": [{"role": "user", "content": text}]}
    if stream:
        chunks = [
            each.choices[0].delta for each in gateway.openai().chat.completions.create(**chat, stream=True)
        ]
    else:
        chunks = [gateway.openai().chat.completions.create(**chat).choices[0].message]
    assert "".join(each.content or "" for each in chunks) == text
    assert json.loads("".join(c.function.arguments for each in chunks for c in each.tool_calls or ())) == {
        "text": text
    }
    assert not [each for each in IDENTIFIERS for seen in backend.seen if each.encode() in seen.raw]


def test_every_place_is_masked_alike_and_counted(masked):
    gateway, backend = masked
    backend.reset()
    turns = [
        user(document(pdf(words(EMAIL)))),
        assistant(EMAIL, tool_use(to=EMAIL)),
        user(result(content=EMAIL)),
    ]
    request = {"system": EMAIL, "tools": [tool(description=EMAIL)], "messages": turns}
    response = gateway.post(**request)
    gateway.post("/v1/messages/count_tokens", **request)
    assert [seen.path for seen in backend.seen] == ["/v1/chat/completions", "/tokenize"]
    for seen in backend.seen:
        placeholders = re.findall(rb"EMAIL_\w+", seen.raw)
        assert (len(placeholders), len(set(placeholders)), EMAIL.encode() in seen.raw) == (6, 1, False)
    assert (response.headers["X-Gateway-Masked"], gateway.record_of(response)["masked"]) == (
        "email=6",
        {"email": 6},
    )
    assert EMAIL not in gateway.log


def test_no_placeholder_reaches_the_client_in_a_refusal_or_a_custom_call(masked):
    gateway, backend = masked
    asking = {"messages": [{"role": "user", "content": EMAIL}]}
    backend.script = lambda body: refuses(f"Bad: {body['messages'][0]['content']}")
    assert gateway.post(**asking).json()["error"]["message"] == f"Bad: {EMAIL}"
    backend.script = lambda body: Says(
        {"tool_calls": [{"index": 0, "custom": {"name": "patch", "input": body["messages"][0]["content"]}}]}
    )
    assert f'"input":"{EMAIL}"' in gateway.post("/v1/chat/completions", stream=True, **asking).text


def test_a_part_that_cannot_be_masked_is_left_out(masked):
    gateway, backend = masked
    backend.reset()
    part = {"type": "document_url", "document_url": "data:application/pdf;base64,JVBE"}
    response = gateway.post("/v1/chat/completions", messages=[{"role": "user", "content": [part]}])
    assert (response.headers["X-Gateway-Left-Out"], b"JVBE" in backend.seen[0].raw) == ("document_url", False)


def test_stop_sequences_see_the_restored_text(masked):
    gateway, backend = masked
    backend.script = echo(3)
    message = gateway.post(
        messages=[user(f"Write to {EMAIL} now")], stop_sequences=["@correio", "EMAIL"]
    ).json()
    assert (summary(message)[-1], message["stop_sequence"]) == ("Write to ana.lima", "@correio")
    assert "stop" not in backend.sent


def test_a_fallback_to_an_outside_back_end_is_masked_and_gets_no_file(serve, backend, new_backend):
    outside = new_backend()
    backend.script = Answers(500, b"")
    gateway = serve(f"""
        backends.own.url = "{backend.url}"
        backends.outside = {{url = "{outside.url}", kind = "openai"}}
        models.small = {{backends = "own", fallbacks = "hosted"}}
        models.hosted = {{backends = "outside"}}
        masking = {{off = "card", patterns.employee = 'EMP-\\d+'}}
    """)
    assert gateway.post(messages=[user(f"EMP-42 {IDENTIFIERS[2]}", document(pdf(words(EMAIL))))]).ok
    assert EMAIL in backend.sent["messages"][0]["content"]
    assert re.match(
        rf"EMPLOYEE_\w+ {IDENTIFIERS[2]}\n.*EMAIL_\w+", outside.sent["messages"][0]["content"], re.DOTALL
    )


def test_placeholders_are_the_same_on_every_instance_and_differ_between_organisations(
    serve, backend, tmp_path
):
    def placeholder(gateway, **options):
        assert gateway.post(messages=[user(EMAIL)], **options).ok
        return backend.sent["messages"][0]["content"]

    first, second = serve(GATEWAY_BACKEND_MASK=1), serve(GATEWAY_BACKEND_MASK=1)
    elsewhere = serve(GATEWAY_BACKEND_MASK=1, DATABASE_URL=f"sqlite:///{tmp_path}/other.db")
    first.cli("orgs", "create", "other")
    assert placeholder(first) == placeholder(second)
    assert placeholder(first) != placeholder(first, key=first.cli("keys", "create", "other"))
    assert placeholder(first) != placeholder(elsewhere)
