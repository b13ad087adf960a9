"""The tokens of a Messages body: the pieces to estimate them from, and the back end's own count."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import validation
from gateway.apis.backend_counts import ask, count_in, prompt_of
from gateway.apis.base import BackendRequest, Fetch
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import estimate
from gateway.conversation.estimate import PromptPiece, json_piece
from gateway.jsontext import Json

# Sealed text is base64, and the model reads what is inside.
SEALED_CHARACTERS_PER_TOKEN = 5

_COUNTED_FIELDS = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"),
    *("cache_control", "context_management", "compaction", "mcp_servers"),
)
_LONGEST_NAME = 64  # a longer role, id or setting can only be there for the model to read
_NAMES = frozenset({"type", "role", "id", "tool_use_id", "media_type"})
_OVERHEADS = {"tool_use": estimate.TOOL_CALL_TOKENS, "tool_result": estimate.TOOL_RESULT_TOKENS}


def prompt_pieces(body: Json) -> Iterator[PromptPiece]:
    """Fields that we do not know count too."""
    yield estimate.REPLY_OPENING_TOKENS
    for name, value in body.items():
        if name == "messages":
            for turn in _parsed(value):
                yield estimate.MESSAGE_TOKENS
                yield from _content(_parsed(turn))
        elif name == "system":
            yield estimate.MESSAGE_TOKENS
            yield from _content(_parsed(value))
        elif name == "tools":
            yield from (estimate.TOOL_INSTRUCTIONS_TOKENS, json_piece(value))
        else:
            yield name if len(name) > _LONGEST_NAME else ""
            if name not in ("model", "stop_sequences") and len(piece := json_piece(value)) > _LONGEST_NAME:
                yield piece


def _parsed(value: Any) -> Any:
    return validation.decode_body(value, jsontext.ANY) if isinstance(value, Raw) else value


def _content(value: Any) -> Iterator[PromptPiece]:
    """Of a turn, a block, a source, or a list of them."""
    checkpoint()
    if isinstance(value, list):
        for item in value:
            yield from _content(item)
        return
    if not isinstance(value, dict):
        yield json_piece(value)
        return
    kind = str(value.get("type"))
    yield _OVERHEADS.get(kind, 0)
    for name, inner in value.items():
        is_string = isinstance(inner, str)
        if name in _NAMES and is_string and len(inner) <= _LONGEST_NAME:
            continue
        if name == "source" and isinstance(inner, dict) and inner.get("type") in ("base64", "url"):
            data = inner.get("data")
            size = len(data) if isinstance(data, str) else 0
            yield estimate.IMAGE_TOKENS if kind == "image" else estimate.file_tokens(size)
        elif name in ("content", "source", "cache_control"):
            yield from _content(inner)
        elif is_string and (
            name == "signature" or name.startswith("encrypted_") or kind == "redacted_thinking"
        ):
            yield len(inner) // SEALED_CHARACTERS_PER_TOKEN
        else:
            yield from (name if len(name) > _LONGEST_NAME else "", json_piece(inner))


def count_tokens(fetch: Fetch, sent: BackendRequest, mask: Callable[[Json], Json]) -> int | None:
    return count_in(ask(fetch, "messages/count_tokens", prompt_of(sent, _COUNTED_FIELDS, mask), sent.headers))
