"""A Responses client's conversation in the middle form, where the original cannot be sent."""

import functools
import mimetypes
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from gateway import jsontext
from gateway.apis.responses import reasoning, web_search
from gateway.apis.responses.body import Body, ContentPart, Item, decode_field
from gateway.apis.responses.toolset import TOOL_SEARCH, WEB_SEARCH, flat_name
from gateway.cached_list import derived, resume
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import (
    NO_TURNS,
    Block,
    Message,
    Source,
    SystemAndTurns,
    TurnBlock,
    is_string,
    present,
    text_of,
)
from gateway.conversation.request import Request, sampling_of
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

_CARRIED = frozenset(
    {"model", "input", "instructions", "max_output_tokens", "stream", "temperature", "top_p", "top_k"}
    | {"tools", "tool_choice", "parallel_tool_calls", "reasoning", "text", "include", "store"}
    | {"user", "safety_identifier", "metadata"}  # the gateway's to record, or to echo
)
_CARRIED_WITHIN = {"reasoning": ("effort", "summary", "generate_summary"), "text": ("format",)}
_ALWAYS_INCLUDED = ("reasoning.encrypted_content", "web_search_call.action.sources")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_PARTS = msgspec.json.Decoder(list[ContentPart])


def translate(request: Request) -> Request:
    assert request.original
    body: Body = request.original.body
    checked = body.checked
    continued = functools.partial(_continued, body.items)
    settled, at = resume(body.items, "turns", NO_TURNS, continued)
    system, turns = continued(settled, at, len(body.items))
    system = [TurnBlock("text", checked["instructions"]), *system] if checked.get("instructions") else system
    if not turns:  # a back end needs a turn to answer
        turns, system = [Message([TurnBlock("text", block.text or "") for block in system], "user")], []
    return replace(
        request,
        messages=derived(body.items, turns, max(len(settled[1]) - 1, 0)),
        system=system,
        sampling=sampling_of(checked),
        left_out=frozenset(name[:64] for name in _left_out(body)),
        original=None,
    )


def _continued(
    items: list[Item], before: SystemAndTurns, start: int, end: int
) -> tuple[list[Block], list[Message]]:
    system, turns = list(before[0]), list(before[1])
    blocks: list[TurnBlock] = []  # of the last turn
    if turns:
        assert isinstance(turns[-1].content, list)
        turns[-1] = Message(blocks := list(turns[-1].content), turns[-1].role)
    for at in range(start, end):
        checkpoint()
        try:
            role, more = _read(item := items[at], at)
        except ValueError as error:
            raise InvalidRequest(f"input.{at}: {error}.") from None
        if role == "system" and not turns:
            system += more
        elif turns and turns[-1].role == role and (role == "assistant" or item.type in _RESULTS):
            blocks += more
        elif more:
            turns.append(Message(blocks := more, role))
    return system, turns


def _left_out(body: Body) -> Iterator[str]:
    yield from body.fields.keys() - _CARRIED
    for name in _CARRIED_WITHIN.keys() & body.fields.keys():
        for inner, value in decode_field(name, body.fields[name], jsontext.ANY).items():
            if value is not None and inner not in _CARRIED_WITHIN[name]:
                yield f"{name}.{inner}"
    if body.checked.get("store"):
        yield "store"
    if any(each not in _ALWAYS_INCLUDED for each in body.checked.get("include", ())):
        yield "include"
    if body.has_offline_search:
        yield f"tool:{WEB_SEARCH}"


def _read(item: Item, at: int) -> tuple[str, list[TurnBlock]]:
    """Whose turn the item belongs to, and its blocks."""
    kind = item.type
    if kind == "message":
        if item.role not in ("user", "assistant", "system", "developer"):
            raise ValueError("A message's role must be user, assistant, system or developer")
        return "system" if item.role == "developer" else item.role, _blocks(item.content)
    if kind in _CALLS and item.call_id:
        return "assistant", [_call(item)]
    if kind in _RESULTS and item.call_id:
        return "user", [_result(item, at)]
    if kind == "reasoning":
        text = reasoning_text(item.content) or reasoning_text(item.summary)
        signed = reasoning.signature_of(item.id, item.encrypted_content)
        return "assistant", [TurnBlock("thinking", thinking=text, signature=signed)] if text or signed else []
    if kind == "web_search_call":
        return "assistant", web_search.blocks(item, at)
    if kind == "additional_tools":  # they are among the request's tools
        return "user", []
    if kind in ("function_call", "custom_tool_call"):
        raise ValueError("A call needs a call_id")
    if kind == "function_call_output":  # of no call: a tool's own message
        return "user", _blocks(_output(item, at))
    return "user", [TurnBlock(f"responses:{kind}")]


def reasoning_text(parts: str | list[ContentPart] | None) -> str:
    return parts if isinstance(parts, str) else "\n\n".join(part.text for part in parts or () if part.text)


def _call(item: Item) -> TurnBlock:
    name = TOOL_SEARCH if item.type == "tool_search_call" else item.name
    if not name:
        raise ValueError("A call needs a name")
    if item.type == "custom_tool_call":
        arguments = Raw(b'{"input":%b}' % (item.input if present(item.input) else b'""'))
    elif isinstance(item.arguments, str) or not item.arguments:
        arguments = jsontext.call_input(item.arguments or "")
    else:
        arguments = jsontext.call_input(jsontext.encode(item.arguments).decode())
    return TurnBlock("tool_use", id=item.call_id, name=flat_name(item.namespace, name), input=arguments)


def _result(item: Item, at: int) -> TurnBlock:
    if is_string(item.output):
        return TurnBlock("tool_result", tool_use_id=item.call_id, content=item.output)
    result = TurnBlock("tool_result", tool_use_id=item.call_id)
    is_search = item.type == "tool_search_output"
    output = "The tools that were found are now available." if is_search else _output(item, at)
    result.content = _blocks(output)  # type: ignore[assignment]
    return result


def _output(item: Item, at: int) -> Any:
    if is_string(item.output):
        return text_of(item.output)
    return decode_field(f"input.{at}.output", item.output, _PARTS) if present(item.output) else None


def _blocks(content: str | list[ContentPart] | None) -> list[TurnBlock]:
    if isinstance(content, str):
        return [TurnBlock("text", content)]
    return [block_of(part) for part in content or ()]


def block_of(part: ContentPart) -> TurnBlock:
    checkpoint()
    if part.type in ("input_text", "output_text", "text", "refusal"):
        return TurnBlock("text", part.text or part.refusal or "")
    if part.type == "input_image":
        return TurnBlock("image", source=_image_source(part.image_url))
    if part.type == "input_file":
        return TurnBlock("document", source=_file_source(part), title=part.filename)
    return TurnBlock(f"responses:{part.type}")


def _image_source(given: Json | str | None) -> Source:
    match given:
        case str(url) | {"url": str(url)}:
            return Source("url", url=url)
    return Source("file")


def _file_source(part: ContentPart) -> Source:
    if not part.file_data:
        return Source("url", url=part.file_url) if part.file_url else Source("file")
    head, _, data = part.file_data.rpartition(",")
    media_type = (
        head.removeprefix("data:").partition(";")[0].lower() or mimetypes.guess_type(part.filename or "")[0]
    )
    if media_type and media_type.endswith(("json", "xml", "yaml")):
        media_type = "text/plain"
    return Source("base64", media_type or "application/pdf", data)
