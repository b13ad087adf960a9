"""The official SDKs, parsing strictly, on each of the nine routes and from one back end to another."""

import contextlib
import json
import threading
from types import SimpleNamespace

import openai
import pytest

from tests.support.anthropic_backend import FakeAnthropic, signed
from tests.support.backend import Answers, FakeBackend, Says, refuses
from tests.support.responses import Responds, function_call, reasoning, serve_responses
from tests.support.routes import APIS, ROUTES, Meaning, request_with_tools
from tests.support.server import Server

CALLS = Meaning("It needs a forecast.", "Looking.", (("weather", {"city": "Oslo"}),))


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory):
    """Each model has the name of its back end. `openai` is that kind, with no `api` setting."""
    folder = tmp_path_factory.mktemp("routes")
    backends = {name: FakeBackend() for name in ("chat", "responses", "openai")} | {
        "messages": FakeAnthropic()
    }
    settings = "ping_interval = 0.2\n"
    for name, backend in backends.items():
        sort = 'kind = "openai"' if name == "openai" else f'api = "{name}"'
        settings += f'[backends.{name}]\nurl = "{backend.url}"\nkey = "key"\n{sort}\n'
        settings += f'[models.{name}]\nbackends = ["{name}"]\n'
    settings += '[models.old]\nbackends = ["openai"]\n'
    for lack in (
        "include",
        "phase",
        "summary",
        "web_search",
        "developer",
    ):  # what is learnt stays with a model
        settings += f'[models.no-{lack}]\nbackends = ["responses"]\n'
    (folder / "gateway.toml").write_text(settings)
    with contextlib.ExitStack() as stack:
        for backend in backends.values():
            stack.callback(backend.close)
        server = stack.enter_context(Server(folder, GATEWAY_CONFIG=folder / "gateway.toml").running())
        yield SimpleNamespace(server=server, backends=backends)


@pytest.fixture
def routes(_deployment):
    for backend in _deployment.backends.values():
        backend.reset()
    return _deployment


class Conversation:
    """Answers each call with "Sleet", and sends back what the SDK gave it."""

    def __init__(self, routes, api, stream=False):
        self._routes, self._api, self._stream = routes, api, stream
        self.fields = request_with_tools(api, "weather")

    def turn(self, model, meaning):
        """The text and the calls' arguments that the client gets."""
        backend = self._routes.backends[model]
        backend.script = meaning.as_script(model)
        if model == "responses":
            serve_responses(backend, backend.script)
        return getattr(self, f"_{self._api}")(self._routes.server, model=model, **self.fields)

    def _messages(self, server, **fields):
        if self._stream:
            with server.anthropic().messages.stream(**fields) as stream:
                content = stream.get_final_message().content
        else:
            content = server.anthropic().messages.create(**fields).content
        calls = [block for block in content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Sleet"} for call in calls]
        fields["messages"] += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results},
        ]
        return "".join(block.text for block in content if block.type == "text"), [
            call.input for call in calls
        ]

    def _chat(self, server, **fields):
        if self._stream:
            with server.openai().chat.completions.stream(**fields) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = server.openai().chat.completions.create(**fields).choices[0].message
        calls = message.tool_calls or []
        fields["messages"] += [
            message,
            *({"role": "tool", "tool_call_id": c.id, "content": "Sleet"} for c in calls),
        ]
        return message.content, [json.loads(call.function.arguments) for call in calls]

    def _responses(self, server, **fields):
        if self._stream:
            with server.openai().responses.stream(**fields) as stream:
                response = stream.get_final_response()
        else:
            response = server.openai().responses.create(**fields)
        calls = [item for item in response.output if item.type == "function_call"]
        fields["input"] += response.output
        fields["input"] += [
            {"type": "function_call_output", "call_id": c.call_id, "output": "Sleet"} for c in calls
        ]
        return response.output_text, [json.loads(call.arguments) for call in calls]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("client", "backend"), ROUTES)
def test_a_tool_loop(routes, client, backend, stream):
    conversation = Conversation(routes, client, stream)
    assert conversation.turn(backend, CALLS) == ("Looking.", [{"city": "Oslo"}])
    assert conversation.turn(backend, Meaning(text="Take a coat.")) == ("Take a coat.", [])
    _, second = routes.backends[backend].seen
    assert b"Sleet" in second.raw
    if "chat" not in (client, backend):
        state = (
            signed(CALLS.thought)["signature"] if backend == "messages" else reasoning()["encrypted_content"]
        )
        assert state.encode() in second.raw


@pytest.mark.parametrize("client", APIS)
def test_a_conversation_crosses_back_ends_without_a_refusal(routes, client):
    conversation = Conversation(routes, client)
    for backend in APIS * 2:
        assert conversation.turn(backend, CALLS)[1] == [{"city": "Oslo"}]
    assert [len(routes.backends[backend].seen) for backend in APIS] == [2, 2, 2]


def test_reasoning_reaches_only_the_account_that_made_it(routes):
    client, (first, second) = routes.server.openai(), map(routes.backends.get, ("responses", "openai"))
    serve_responses(first, Responds(reasoning("Hm"), "One."))
    serve_responses(second, Responds("Two."), account="second")
    items = [
        *client.responses.create(model="responses", input="Hello").output,
        {"role": "user", "content": "And?"},
    ]
    assert client.responses.create(model="openai", input=items).output_text == "Two."
    assert len(second.seen) == 1


def test_a_refused_reasoning_item_is_left_out(routes):
    serve_responses(backend := routes.backends["responses"], Responds("Done."))
    items = [reasoning(account="elsewhere"), function_call("weather", "{}")]
    items.append({"type": "function_call_output", "call_id": "call_a", "output": "Sleet"})
    reply = routes.server.openai().responses.with_raw_response.create(model="responses", input=items)
    assert (reply.parse().output_text, reply.headers["x-gateway-left-out"]) == ("Done.", "reasoning_items")
    assert [len(body["input"]) for body in backend.bodies] == [3, 2]


@pytest.mark.parametrize(
    ("refusal", "word", "fields"),
    [
        (refuses("Encrypted content is not supported with this model.", param="include"), "include", {}),
        (refuses("Unknown parameter: 'input[0].phase'."), "phase", {}),
        (
            refuses(
                "Your organization must be verified to generate reasoning summaries.",
                param="reasoning.summary",
            ),
            "summary",
            {"reasoning": {"effort": "low", "summary": "auto"}},
        ),
        (refuses("'type' of tool must be 'function'"), "web_search", {"tools": [{"type": "web_search"}]}),
        (refuses("System message must be at the beginning.", 500), "developer", {}),
    ],
)
def test_what_a_back_end_lacks_is_given_up(routes, refusal, word, fields):
    script = lambda body: refusal if f'"{word}"' in json.dumps(body) else Responds("Done.")  # noqa: E731
    serve_responses(routes.backends["responses"], script)
    items = [
        {"role": "assistant", "content": "Hi", "phase": "final_answer"},
        {"role": "developer", "content": "Go"},
    ]
    response = routes.server.openai().responses.create(model=f"no-{word}", input=items, **fields)
    assert (response.output_text, len(routes.backends["responses"].seen)) == ("Done.", 2)


def test_openai_is_asked_through_responses_by_all_but_chat_clients(routes):
    serve_responses(backend := routes.backends["openai"], Responds("Hello."))
    for path in ("/v1/messages", "/v1/chat/completions"):
        assert routes.server.post(path, model="openai").ok
    assert [seen.path for seen in backend.seen] == ["/v1/responses", "/v1/chat/completions"]


def test_an_address_without_responses_is_remembered(routes):
    assert routes.server.post(model="old").ok
    assert routes.server.openai().responses.create(model="old", input="Hi").output_text == "Hello."
    assert [seen.path for seen in routes.backends["openai"].seen] == [
        "/v1/responses",
        *["/v1/chat/completions"] * 2,
    ]


def test_an_explicit_api_is_kept_to(routes):
    routes.backends["responses"].routes["/v1/responses"] = Answers(404, {})
    assert routes.server.post(model="responses").status_code == 502
    assert {seen.path for seen in routes.backends["responses"].seen} == {"/v1/responses"}


def test_the_sdk_reads_through_pings(routes):
    routes.backends["chat"].script = Says("Hal", resume := threading.Event(), "f")
    with routes.server.openai().responses.stream(model="chat", input="Hello") as stream:
        for event in stream:
            if event.type == "response.in_progress" and event.response.output:
                resume.set()
        assert stream.get_final_response().output_text == "Half"


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_errors_have_openai_s_shape(routes, api):
    def ask(client, text):
        if api == "chat":
            client.chat.completions.create(model="chat", messages=[{"role": "user", "content": text}])
        else:
            client.responses.create(model="chat", input=text)

    routes.backends["chat"].script = refuses("This model's maximum context length is 8 tokens.")
    with pytest.raises(openai.BadRequestError) as too_long:
        ask(routes.server.openai(), "tide " * 99)
    with pytest.raises(openai.AuthenticationError) as unknown:
        ask(routes.server.openai("sk-wrong"), "Hello")
    assert (too_long.value.code, unknown.value.code) == ("context_length_exceeded", "invalid_api_key")
