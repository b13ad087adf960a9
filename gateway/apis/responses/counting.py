"""The tokens of a Responses body: the pieces to estimate them from, and the back end's own count."""

from collections.abc import Callable, Iterator
from typing import Any

from gateway.apis.backend_counts import ask, count_in, prompt_of
from gateway.apis.base import BackendRequest, Fetch
from gateway.apis.responses import reasoning
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import estimate
from gateway.conversation.estimate import PromptPiece, json_piece
from gateway.jsontext import Json

_PROMPT_FIELDS = ("model", "input", "instructions", "tools", "tool_choice", "text", "reasoning")
_LABELS = frozenset({"type", "role", "id", "call_id", "status", "phase", "detail"})
_LONGEST_LABEL = 80  # a longer one, or a longer setting, can only be there for the model to read
_OVERHEADS = {"function_call": estimate.TOOL_CALL_TOKENS, "custom_tool_call": estimate.TOOL_CALL_TOKENS}


def prompt_pieces(body: Json) -> Iterator[PromptPiece]:
    """A chat template can put any field into the prompt, so those that we do not know count too."""
    yield estimate.REPLY_OPENING_TOKENS
    for name, value in body.items():
        if name == "input" and isinstance(value, list):
            for item in value:
                yield _OVERHEADS.get(item.get("type"), estimate.MESSAGE_TOKENS)
                yield from _pieces(item)
        elif name in ("input", "instructions"):
            yield from (estimate.MESSAGE_TOKENS, json_piece(value))
        elif name == "tools" and value:
            yield from (estimate.TOOL_INSTRUCTIONS_TOKENS, json_piece(value))
        elif len(piece := json_piece(value)) + len(name) > _LONGEST_LABEL and name != "prompt_cache_key":
            yield from (name, piece)


def _pieces(fields: Json) -> Iterator[PromptPiece]:
    """Of an item, or of one of its parts."""
    checkpoint()
    for name, value in fields.items():
        if name not in _LABELS or not isinstance(value, str) or len(value) > _LONGEST_LABEL:
            yield from _field(name, value, fields.get("type"))


def _field(name: str, value: Any, holder: object) -> Iterator[PromptPiece]:
    if name in ("content", "summary", "output") and isinstance(value, list | dict):
        for part in value if isinstance(value, list) else [value]:
            yield from _pieces(part) if isinstance(part, dict) else [json_piece(part)]
    elif name in ("image_url", "file_url") and holder in ("input_image", "input_file", "computer_screenshot"):
        yield estimate.IMAGE_TOKENS
    elif (name, holder) == ("file_data", "input_file") and isinstance(value, str):
        yield estimate.file_tokens(len(value))
    elif name == "encrypted_content" and holder in ("reasoning", "compaction") and isinstance(value, str):
        yield reasoning.hidden_tokens(value)
    else:
        yield from (name if len(name) > _LONGEST_LABEL else "", json_piece(value))


def count_tokens(fetch: Fetch, sent: BackendRequest, mask: Callable[[Json], Json]) -> int | None:
    return count_in(ask(fetch, "responses/input_tokens", prompt_of(sent, _PROMPT_FIELDS, mask)))
