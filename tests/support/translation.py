"""The APIs and the rules on their own, without a server."""

import functools
import json
from types import SimpleNamespace

import pydantic
from anthropic.types import Message, RawMessageStreamEvent
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from gateway.apis import APIS
from gateway.apis.base import EncodeOptions
from gateway.concurrency.fairness import FairScheduler
from gateway.config import Model, load_settings
from gateway.documents import UnreadablePdf
from gateway.relay import rules
from gateway.relay.answer import Answer
from gateway.relay.connection import ClientConnection
from gateway.relay.intake import Resources
from gateway.relay.memory import MemoryBudget
from gateway.relay.prompt import PromptBuilder
from gateway.relay.reply import run_silently
from gateway.routing.router import Target
from gateway.routing.upstream import Upstream
from tests.support.backend import Says
from tests.support.server import HELLO

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}

_EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)


def tool(name="forecast", **fields):
    return {"name": name, "description": "The forecast.", "input_schema": CITY} | fields


def text(words):
    return {"type": "text", "text": words}


def user(*content):
    return {"role": "user", "content": [text(part) if isinstance(part, str) else part for part in content]}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def tool_use(id="a", name="forecast", **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def result(id="a", content="Dry", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content} | fields


def load(body, api="messages", cache=None):
    return APIS[api].inbound.parse(body, {}, cache)


def parse(**fields):
    return load(json.dumps({"messages": HELLO} | fields).encode())


def _settings(kind, backend):
    given = {"url": "http://localhost/v1", "kind": kind, "mask": False} | dict(backend)
    given["profile"] = {"prefers_responses": False} | given.get("profile", {})
    return load_settings({"backends": {"b": given}}, {})


def prompt_for(request, kind="generic", backend=(), vision=True, **options):
    """The request as the relay would encode it. No PDF can be read."""

    def unreadable(read):
        raise UnreadablePdf("it is a test")
        yield

    settings = _settings(kind, backend)
    endpoint = Upstream(settings.backends["b"]).endpoints[0]
    target = Target(Model("m", {"b": "m"}, vision=vision), endpoint, "m", None)
    resources = Resources("acme", ClientConnection(None), MemoryBudget(2**30), FairScheduler())
    builder = PromptBuilder(settings, lambda: b"secret")
    return run_silently(builder.build(request, target, resources, unreadable, **options))


def encoded(request, kind="generic", backend=(), **options):
    """What the Chat Completions encoder alone makes of a Messages request."""
    options = EncodeOptions(_settings(kind, backend).backends["b"], "m", **options)
    return APIS["chat"].outbound.encode(APIS["messages"].inbound.translate(request), options)


def translated(kind="generic", options=(), **fields):
    """The body that a back end would get."""
    return json.loads(prompt_for(parse(**fields), kind, **dict(options)).payload())


def _answer(request, prompt, writer, cap=10**10):
    return Answer(
        prompt.api.decoder(prompt.sent),
        functools.partial(rules.for_answer, request, prompt, writer.new_call_id),
        cap=cap,
        largest_cap=cap,
        choices=request.choices,
        clients_cap=rules.cap_to_enforce(request, prompt),
    )


def sent_before_the_end(steps, **fields):
    """The text and arguments that a client has of a stream which has come this far."""
    request = parse(stream=True, **fields)
    answer = _answer(request, prompt_for(request), APIS["messages"].inbound.writer(request, "0", "m"))
    for piece in Says(*steps, finish=None, usage=None, end="close").events():
        answer.feed(piece)
    return "".join(getattr(event, "text", "") for event in answer.take())


def answered(request, prompt, pieces, cap=10**10):
    """What the client is sent, for a back end's body that arrives in these pieces."""
    writer = APIS[request.api].inbound.writer(request, "0", "m")
    answer = _answer(request, prompt, writer, cap)
    events = []
    for piece in pieces:
        answer.feed(piece)
        if answer.is_complete or answer.decoder.is_done:
            break
        events += answer.take() if request.stream else []
    answer.finish(was_cut=False)
    written = writer.write(events + answer.take()) + writer.finish(answer.usage(lambda: 11))
    return writer.opening() + written if request.stream else written


def reply_bytes(pieces, kind="generic", **fields):
    request = parse(**fields)
    return answered(request, prompt_for(request, kind), pieces)


def reply(says, stream, kind="generic", **fields):
    """The message that the client ends up with."""
    pieces = list(says.events()) if stream else [json.dumps(says.whole()).encode()]
    return message_in(reply_bytes(pieces, kind, stream=stream, **fields))


def chat_reply(says, stream, tools=(), **fields):
    """What a Chat Completions client ends up with, as OpenAI's SDK folds it."""
    functions = [{"function": {"name": each["name"], "parameters": each["input_schema"]}} for each in tools]
    body = {"messages": HELLO, "stream": stream, "tools": functions or None} | fields
    request = load(json.dumps(body).encode(), "chat")
    pieces = says.events() if stream else [json.dumps(says.whole()).encode()]
    sent = answered(request, prompt_for(request), pieces)
    if stream:
        state = ChatCompletionStreamState()
        for event in sent.split(b"\n\n")[:-2]:
            state.handle_chunk(ChatCompletionChunk.model_validate_json(event.removeprefix(b"data: ")))
    [choice] = (
        state.current_completion_snapshot if stream else ChatCompletion.model_validate_json(sent)
    ).choices
    return SimpleNamespace(
        text=choice.message.content or "",
        thought=getattr(choice.message, "reasoning_content", None),
        calls=[(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or ()],
        finish=choice.finish_reason,
    )


def message_in(sent):
    """The message in a reply or a stream, checked against the SDK's types and the event grammar."""
    message = json.loads(sent) if sent.lstrip().startswith(b"{") else _folded(sent)
    Message.model_validate(message, strict=True)
    return message


def _folded(stream):
    events = []
    for written in stream.removesuffix(b"\n\n").split(b"\n\n"):
        name, data = written.split(b"\n")
        event = json.loads(data.removeprefix(b"data: "))
        assert name.decode() == f"event: {event['type']}"
        if event["type"] != "ping":
            _EVENT.validate_python(event)
            events.append(event)
    start, *middle, delta, stop = events
    assert [start["type"], delta["type"], stop["type"]] == ["message_start", "message_delta", "message_stop"]
    blocks, block = [], None
    for event in middle:
        if event["type"] == "content_block_start":
            assert block is None
            blocks.append(block := event["content_block"])
        elif event["type"] == "content_block_delta":
            [(field, piece)] = (item for item in event["delta"].items() if item[0] != "type")
            assert piece
            block[field] = block.get(field, "") + piece
        else:
            if block["type"] == "tool_use":
                block["input"] = json.loads(block.pop("partial_json"))
            block = None
        assert event["index"] == len(blocks) - 1
    assert block is None
    return start["message"] | delta["delta"] | {"content": blocks, "usage": delta["usage"]}


def summary(message):
    """Each block in short: a text as itself, a thought as a 1-tuple, a call as (name, input)."""
    short = {
        "text": lambda block: block["text"],
        "thinking": lambda block: (block["thinking"],),
        "tool_use": lambda block: (block["name"], block["input"]),
    }
    return [short[block["type"]](block) for block in message["content"]]
