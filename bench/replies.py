"""Reads a reply of either dialect, streamed or not, into what a client would take from it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec import json

from bench.answers import Answer, Call, Usage


@dataclass(slots=True)
class Reply:
    status: int = 0  # 0 if no head came
    id: str = ""
    whole: bool = False  # it looks like a finished answer
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    usage: Usage | None = None
    error: str = ""
    seconds: float = 0
    first_token: float = 0  # seconds after sending
    longest_pause: float = 0  # seconds between two tokens

    def says(self, answer: Answer) -> bool:
        return self.whole and self.text == answer.text and self.calls == list(answer.calls)


def read_messages(reply: Reply, body: bytes, streamed: bool) -> None:
    message = _fold_events(_events(body)) if streamed else json.decode(body)
    reply.whole = bool(message.get("stop_reason"))
    for block in message["content"] if reply.whole else ():
        if block["type"] == "text":
            reply.text += block["text"]
        elif block["type"] == "tool_use":
            reply.calls.append((block["name"], block["input"]))
    if usage := message.get("usage"):
        cached = usage.get("cache_read_input_tokens", 0)
        reply.usage = Usage(usage.get("input_tokens", 0), cached, usage["output_tokens"])


def read_chat(reply: Reply, body: bytes, streamed: bool) -> None:
    calls: defaultdict[int, dict[str, str]] = defaultdict(lambda: {"name": "", "arguments": ""})
    for chunk in _events(body) if streamed else [json.decode(body)]:
        for choice in chunk.get("choices", ()):
            said = choice["delta" if streamed else "message"]
            reply.text += said.get("content") or ""
            reply.whole |= bool(choice.get("finish_reason"))
            for position, call in enumerate(said.get("tool_calls") or ()):
                for part in ("name", "arguments"):
                    calls[call.get("index", position)][part] += call["function"].get(part) or ""
        if usage := chunk.get("usage"):
            cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
            reply.usage = Usage(usage["prompt_tokens"] - cached, cached, usage["completion_tokens"])
    # Some clients go by the finish reason and others by [DONE], so either one claims that it is whole.
    reply.whole |= body.endswith(b"data: [DONE]\n\n")
    if reply.whole:
        reply.calls = [(call["name"], json.decode(call["arguments"])) for call in calls.values()]


def read_count(reply: Reply, body: bytes, streamed: bool) -> None:
    """A token count is a reply that says nothing."""
    reply.whole = json.decode(body)["input_tokens"] > 0


def _events(body: bytes) -> list[dict[str, Any]]:
    lines = body.split(b"\n")[:-1]  # what follows the last line break was cut off
    return [json.decode(line[6:]) for line in lines if line.startswith(b"data: {")]


def _fold_events(events: list[dict[str, Any]]) -> dict[str, Any]:
    blocks: dict[int, dict[str, Any]] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    ending: dict[str, Any] = {}
    for event in events:
        match event.get("type"):
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                delta = event["delta"]
                pieces[event["index"]].append(delta.get("text") or delta.get("partial_json", ""))
            case "message_delta":
                ending = event["delta"] | {"usage": event["usage"]}
    if not events or events[-1].get("type") != "message_stop":
        return {}
    for index, block in blocks.items():
        if block["type"] == "tool_use":
            block["input"] = json.decode("".join(pieces[index]))
        else:
            block["text"] = "".join(pieces[index])
    return ending | {"content": list(blocks.values())}
