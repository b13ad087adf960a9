"""Makes up requests like a coding agent's, in either dialect."""

import base64
import random
from typing import Any

from msgspec import json

Body = dict[str, Any]

LAST_WORDS = "Carry on from here."

# Code and prose, with what JSON must escape and what UTF-8 needs several bytes for.
_WORDS = (
    *("if", "import", "class", "None", "path", "line", "a", "to", "which", "result"),
    *("größe", "файл", "表", "\n", "[", "]", "+=", '"id"', "->", "17"),
)


def tokens(rng: random.Random, count: int) -> list[str]:
    return [f" {word}" for word in rng.choices(_WORDS, k=count)]


def prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


def conversation(rng: random.Random, turns: int = 0, tools: int = 0, **fields: Any) -> Body:
    """A Messages request with `turns` tool calls and their results behind it."""
    messages: list[Body] = [{"role": "user", "content": [text(prose(rng, 8))]}]
    for turn in range(turns):
        id, arguments = f"toolu_{turn:024x}", {"arg_0": prose(rng, 8), "arg_1": prose(rng, 30)}
        use = {"type": "tool_use", "id": id, "name": f"tool_{turn % tools}", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": prose(rng, 350)}
        messages.append({"role": "assistant", "content": [text(prose(rng, 30)), use]})
        messages.append({"role": "user", "content": [result]})
    body = {"model": "bench", "max_tokens": 4096, "stream": False, "messages": messages}
    if tools:
        body["system"] = [text(prose(rng, 3000)) | {"cache_control": {"type": "ephemeral"}}]
        body["tools"] = [_tool(rng, f"tool_{number}") for number in range(tools)]
    messages[-1]["content"].append(text(LAST_WORDS))
    return body | fields


def with_blocks(body: Body, *blocks: Body) -> Body:
    """A copy with more blocks before its last words."""
    *earlier, last = body["messages"]
    *said, last_words = last["content"]
    return body | {"messages": [*earlier, last | {"content": [*said, *blocks, last_words]}]}


def text(words: str) -> Body:
    return {"type": "text", "text": words}


def image(rng: random.Random, size: int) -> Body:
    return _attachment("image", "image/png", b"\x89PNG\r\n\x1a\n" + rng.randbytes(size))


def document(pdf: bytes) -> Body:
    return _attachment("document", "application/pdf", pdf)


def in_chat_dialect(body: Body) -> Body:
    """The same conversation, of text and tools, as an OpenAI client would send it."""
    messages = [{"role": "system", "content": block["text"]} for block in body.get("system", ())]
    for message in body["messages"]:
        for block in message["content"]:
            if block["type"] == "text":
                messages.append({"role": message["role"], "content": block["text"]})
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": json.encode(block["input"]).decode()}
                messages[-1]["tool_calls"] = [{"id": block["id"], "type": "function", "function": function}]
            else:
                id, content = block["tool_use_id"], block["content"]
                messages.append({"role": "tool", "tool_call_id": id, "content": content})
    chat = {name: body[name] for name in ("model", "max_tokens", "stream")} | {"messages": messages}
    if body["stream"]:
        chat["stream_options"] = {"include_usage": True}
    for tool in body.get("tools", ()):
        function = {"name": tool["name"], "description": tool["description"]}
        function["parameters"] = tool["input_schema"]
        chat.setdefault("tools", []).append({"type": "function", "function": function})
    return chat


def _tool(rng: random.Random, name: str) -> Body:
    properties = {f"arg_{number}": {"type": "string", "description": prose(rng, 20)} for number in range(6)}
    schema = {"type": "object", "properties": properties, "required": ["arg_0"]}
    return {"name": name, "description": prose(rng, 300), "input_schema": schema}


def _attachment(kind: str, media_type: str, content: bytes) -> Body:
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(content).decode()}
    return {"type": kind, "source": source}
