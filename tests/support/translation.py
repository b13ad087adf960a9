"""The translator on its own, without a server."""

import json

import pydantic
from anthropic.types import Message, RawMessageStreamEvent

from gateway import jsontext
from gateway.config import load_settings
from gateway.translate.terms import ReplyTerms, Terms
from gateway.web.schemas import load_messages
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


def parse(**fields):
    return load_messages(json.dumps({"messages": HELLO} | fields).encode())


def plan_for(request, kind="generic", backend=(), **terms):
    given = {"url": "http://localhost/v1", "kind": kind, "mask": False} | dict(backend)
    return request.plan(Terms(load_settings({"backends": {"b": given}}, {}).backends["b"], "m", **terms))


def translated(kind="generic", terms=(), **fields):
    """The body that a back end would get."""
    return json.loads(jsontext.encode(plan_for(parse(**fields), kind, **dict(terms)).body))


def reply_bytes(pieces, kind="generic", unmask=None, **fields):
    """What the client is sent, for a back end's body that arrives in these pieces."""
    request = parse(**fields)
    reader = request.reader(plan_for(request, kind), ReplyTerms("0", "m", lambda: 11, unmask))
    sent = request.opening("0", "m") if request.stream else b""
    for piece in pieces:
        reader.feed(piece)
        if reader.done:
            break
        sent += reader.take()
    return sent + reader.finish()


def reply(says, stream, kind="generic", **fields):
    """The message that the client ends up with."""
    pieces = list(says.events()) if stream else [json.dumps(says.whole()).encode()]
    return message_in(reply_bytes(pieces, kind, stream=stream, **fields))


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
