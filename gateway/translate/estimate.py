"""How many tokens a model would read in a Chat Completions request."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from gateway import jsontext
from gateway.translate.text_tokens import estimate_text

__all__ = ["count_prompt", "estimate_text", "media_tokens"]

# What a chat template adds, in the ChatML style that most open models use.
REPLY_OPENING_TOKENS = 3
MESSAGE_TOKENS = 4
TOOL_CALL_TOKENS = 12
TOOL_RESULT_TOKENS = 4
TOOL_INSTRUCTIONS_TOKENS = 80

# Vision models scale a picture down, so its size in bytes says nothing. This is about 1.2 megapixels.
IMAGE_TOKENS = 1_600
MEDIA_PARTS = ("image_url", "image", "input_image", "input_audio", "audio_url", "video_url")
# A file is taken for a PDF whose pages each cost as much as a picture.
FILE_CHARACTERS_PER_PAGE = 64_000
MAX_FILE_PAGES = 100

BATCH_CHARACTERS = 32_768
MAX_RESPACED_BYTES = 2**20

# Text to count, or a number of tokens.
Piece = str | int


def count_prompt(body: Mapping[str, Any], count_text: Callable[[str], int] = estimate_text) -> int:
    """Count a request of any shape. `count_text` gets the text in batches of at most BATCH_CHARACTERS."""
    pieces = list(_request(body))
    fixed = sum(piece for piece in pieces if isinstance(piece, int))
    batches = _batches(piece for piece in pieces if isinstance(piece, str))
    # Tokenizers refuse half a surrogate pair.
    return fixed + sum(count_text(batch.encode(errors="replace").decode()) for batch in batches)


def media_tokens(body: Mapping[str, Any]) -> int:
    """The part of a count that is a flat guess for images and the like."""
    parts = (part for message in body["messages"] for part in _items(message.get("content")))
    return IMAGE_TOKENS * sum(isinstance(part, dict) and part.get("type") in MEDIA_PARTS for part in parts)


def _request(body: Mapping[str, Any]) -> Iterator[Piece]:
    yield REPLY_OPENING_TOKENS
    for message in _items(body.get("messages")):
        yield from _message(message)
    if tools := _items(body.get("tools")) + _items(body.get("functions")):
        yield TOOL_INSTRUCTIONS_TOKENS
        yield from map(_text, tools)
    yield _text(body.get("response_format"))


def _message(message: Any) -> Iterator[Piece]:
    yield MESSAGE_TOKENS
    if not isinstance(message, dict):
        yield _text(message)
        return
    for field, value in message.items():
        if field == "content":
            yield from map(_part, _items(value))
        elif field in ("tool_calls", "function_call"):
            for call in _items(value):
                yield from _tool_call(call)
        elif field == "tool_call_id":
            yield TOOL_RESULT_TOKENS
        elif field in ("name", "reasoning", "reasoning_content", "refusal"):
            yield _text(value)
        elif field == "reasoning_details":  # encrypted entries have no text, and are not read as text
            yield from (_text(entry.get("text")) for entry in _items(value) if isinstance(entry, dict))


def _part(part: Any) -> Piece:
    if not isinstance(part, dict):
        return _text(part)
    kind = part.get("type")
    if kind == "text":
        return _text(part.get("text"))
    if kind in MEDIA_PARTS:
        return IMAGE_TOKENS
    if kind == "file":
        return _file_tokens(part.get("file"))
    return _text(part)


def _file_tokens(file: Any) -> int:
    data = file.get("file_data") if isinstance(file, dict) else None
    pages = 1 + len(data) // FILE_CHARACTERS_PER_PAGE if isinstance(data, str) else 1
    return IMAGE_TOKENS * min(pages, MAX_FILE_PAGES)


def _tool_call(call: Any) -> Iterator[Piece]:
    yield TOOL_CALL_TOKENS
    function = call.get("function", call) if isinstance(call, dict) else call
    yield from map(_text, function.values() if isinstance(function, dict) else [function])


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    """A string as it is; anything else as JSON, with the spaces that templates put after `,` and `:`."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    try:
        encoded = msgspec.json.encode(value)
        if encoded.startswith(b'"'):  # a string that was passed through unread
            return str(msgspec.json.decode(encoded))
        if len(encoded) <= MAX_RESPACED_BYTES:
            encoded = jsontext.unescaped(encoded)
            encoded = msgspec.json.format(encoded, indent=0)
    except (ValueError, RecursionError, msgspec.MsgspecError):  # half a surrogate pair, or endless nesting
        return " ".join(_leaves(value))
    return encoded.decode(errors="replace")


def _leaves(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as mapping:
                pending += [*mapping, *mapping.values()]
            case list() as items:
                pending += items
            case msgspec.Raw() as raw:
                yield bytes(raw).decode(errors="replace")
            case leaf:
                yield str(leaf)


def _batches(texts: Iterable[str]) -> Iterator[str]:
    """Join short texts and split long ones: a call has a price, and a long one holds the event loop."""
    batch: list[str] = []
    size = 0
    for text in texts:
        for start in range(0, len(text), BATCH_CHARACTERS):
            piece = text[start : start + BATCH_CHARACTERS]
            if size + len(piece) > BATCH_CHARACTERS:
                yield "\n".join(batch)
                batch, size = [], 0
            batch.append(piece)
            size += len(piece) + 1
    if batch:
        yield "\n".join(batch)
