"""A Chat Completions client's conversation in the middle form, where the original cannot be sent."""

import functools
from collections.abc import Sequence
from typing import Any

from marshmallow import fields
from msgspec import Raw
from msgspec.structs import replace

from gateway import jsontext
from gateway.apis import validation
from gateway.apis.adjustments import value_at
from gateway.apis.validation import Count, Lenient, Number
from gateway.cached_list import derived, resume
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import NO_TURNS, Block, Message, Source, SystemAndTurns, Tool, TurnBlock
from gateway.conversation.request import Request, sampling_of
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

_CARRIED = frozenset(
    {"model", "messages", "max_tokens", "max_completion_tokens", "stream", "stream_options", "n", "stop"}
    | {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
    | {"temperature", "top_p", "top_k", "reasoning_effort", "user", "safety_identifier"}
)


class SamplingSchema(Lenient):
    temperature = Number()
    top_p = Number()
    top_k = Count()
    reasoning_effort = fields.String()


def translate(request: Request) -> Request:
    assert request.original
    original = request.original.body
    if request.choices > 1:
        raise InvalidRequest("n: this model's back end gives only one choice for such a request.")
    sampling = validation.load_body(SamplingSchema, original)
    messages = original["messages"]
    continued = functools.partial(_continued, messages)
    settled, at = resume(messages, "turns", NO_TURNS, continued)
    system, turns = continued(settled, at, len(messages))
    if not turns:  # a back end needs a turn to answer
        turns.append(Message([TurnBlock("text", block.text or "") for block in system], "user"))
        system = []
    left_out = {name for name in original.keys() - _CARRIED if original[name] is not None}
    if any(message["role"] in ("user", "assistant") for message in messages if message.get("name")):
        left_out.add("name")
    return replace(
        request,
        messages=derived(messages, turns, len(settled[1])),
        system=system,
        tools=_allowed_tools(request, original.get("tool_choice")),
        sampling=sampling_of(sampling),
        left_out=frozenset(left_out),
        original=None,
    )


def _continued(
    messages: list[Json], before: SystemAndTurns, start: int, end: int
) -> tuple[list[Block], list[Message]]:
    system, turns = list(before[0]), list(before[1])
    for at in range(start, end):
        try:
            turn = _turn(messages[at], at)
        except ValueError as error:
            raise InvalidRequest(f"messages.{at}: {error}.") from None
        if turn.role == "system" and not turns:
            system += _blocks(messages[at].get("content"))
        else:
            turns.append(turn)
    return system, turns


def _allowed_tools(request: Request, choice: Any) -> Sequence[Tool]:
    """The other APIs cannot offer a tool and forbid it."""
    match choice:
        case {"allowed_tools": {"tools": list(allowed)}}:
            names = {str(value_at(each, "function.name")) for each in allowed}
            return [tool for tool in request.tools if tool.name in names]
    return request.tools


def _turn(message: Json, at: int) -> Message:
    checkpoint()
    role, content = message["role"], message.get("content")
    if role in ("tool", "function"):
        id = message.get("tool_call_id") or _legacy_id(at - 1)
        result = TurnBlock("tool_result", tool_use_id=str(id))
        result.content = content if isinstance(content, str) else _blocks(content)  # type: ignore[assignment]
        return Message([result], "user")
    blocks = _blocks(content)
    if role != "assistant":
        return Message(blocks, "system" if role in ("system", "developer") else "user")
    if isinstance(thought := message.get("reasoning_content") or message.get("reasoning"), str):
        blocks.insert(0, TurnBlock("thinking", thinking=thought))
    blocks += _blocks(message.get("refusal"))
    if legacy := message.get("function_call"):
        blocks.append(_call({"id": _legacy_id(at), "function": legacy}))
    calls = message.get("tool_calls") or []
    return Message([*blocks, *map(_call, calls if isinstance(calls, list) else [calls])], "assistant")


def _legacy_id(at: int) -> str:
    """`function_call` has no id; its result is the next message."""
    return f"call_{at}"


def _call(call: Any) -> TurnBlock:
    checkpoint()
    match call:
        case {"id": str(id), "function": {"name": str(name)} as function}:
            given = function.get("arguments") or "{}"
            text = given if isinstance(given, str) else jsontext.encode(given).decode()
            arguments = jsontext.call_input(text)
        case {"id": str(id), "custom": {"name": str(name), "input": str(text)}}:
            arguments = Raw(jsontext.encode({"input": text}))
        case _:
            raise ValueError("A tool call needs an id, and a function with a name")
    return TurnBlock("tool_use", id=id, name=name, input=arguments)


def _blocks(content: Any) -> list[TurnBlock]:
    return [_block(part) for part in (content if isinstance(content, list) else [content]) if part]


def _block(part: Any) -> TurnBlock:
    checkpoint()
    match part:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return TurnBlock("text", text)
        case {"image_url": {"url": str(url)} | str(url)}:
            return TurnBlock("image", source=Source("url", url=url))
        case {"file": {"file_data": str(data)} as file} | ({"file_data": str(data)} as file):
            head, _, encoded = data.rpartition(",")
            source = Source("base64", head[5:].partition(";")[0].lower() or "application/pdf", encoded)
            return TurnBlock("document", source=source, title=str(file.get("filename") or "") or None)
        case {"file": _}:
            return TurnBlock("document", source=Source("file"))
    return TurnBlock(f"chat:{part.get('type') if isinstance(part, dict) else 'unknown'}")
