"""The tokens of a Chat Completions body: the pieces to estimate them from, and the back end's own count."""

from collections.abc import Callable, Iterator
from typing import Any

from gateway import jsontext
from gateway.apis.backend_counts import ask, count_in, prompt_of
from gateway.apis.base import BackendRequest, Fetch
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import estimate
from gateway.conversation.estimate import PromptPiece, json_piece
from gateway.jsontext import Json

_MEDIA_PARTS = ("image_url", "input_audio", "audio_url", "video_url")
_PROMPT_FIELDS = (
    *("model", "messages", "tools"),
    *("chat_template_kwargs", "continue_final_message", "add_generation_prompt"),
)
_NOT_READ = ("model", "messages", "stop", "logit_bias", "stream_options")
_LONGEST_NAME = 64  # a longer role, id or setting can only be there for the model to read


def prompt_pieces(body: Json) -> Iterator[PromptPiece]:
    """A chat template can put any field into the prompt, so those that we do not know count too."""
    yield estimate.REPLY_OPENING_TOKENS
    for message in body["messages"]:
        yield estimate.MESSAGE_TOKENS
        for name, value in message.items():
            if name == "content":
                yield from map(_part, value) if isinstance(value, list) else [json_piece(value)]
            elif name in ("role", "tool_call_id") and isinstance(value, str) and len(value) <= _LONGEST_NAME:
                yield estimate.TOOL_RESULT_TOKENS if name == "tool_call_id" else 0
            else:
                yield from _message_field(name, value)
    for name, value in body.items():
        if name in ("tools", "functions") and isinstance(value, list) and value:
            yield estimate.TOOL_INSTRUCTIONS_TOKENS
            yield json_piece(value)
        elif name not in _NOT_READ and len(piece := json_piece(value)) > _LONGEST_NAME:
            yield piece


def _message_field(name: str, value: Any) -> Iterator[PromptPiece]:
    if name not in ("tool_calls", "reasoning_details", "images") or not isinstance(value, list):
        yield from (name if len(name) > _LONGEST_NAME else "", json_piece(value))
        return
    for item in value:
        checkpoint()
        match name, item:
            case "tool_calls", {"id": str(id), "function": dict(function)} if len(id) <= _LONGEST_NAME:
                yield estimate.TOOL_CALL_TOKENS
                yield from map(json_piece, function.values())
            case "reasoning_details", dict():  # encrypted entries are not read as text
                yield json_piece(item.get("text") or item.get("summary"))
            case _:
                yield _part(item) if name == "images" else json_piece(item)


def _part(part: Json) -> PromptPiece:
    if (kind := part["type"]) in _MEDIA_PARTS:
        return estimate.IMAGE_TOKENS
    return estimate.file_tokens(len(part["file"]["file_data"])) if kind == "file" else json_piece(part[kind])


def count_tokens(fetch: Fetch, sent: BackendRequest, mask: Callable[[Json], Json]) -> int | None:
    if not (paths := sent.options.backend.profile.count_paths):
        return None
    payload = prompt_of(sent, _PROMPT_FIELDS, mask)
    for path in paths:
        match ask(fetch, path, payload):
            case answer if count := count_in(answer):
                return count
            # llama.cpp renders its template, in which an image would be only a marker.
            case {"prompt": str(prompt)} if b'"image_url":' not in payload:
                match ask(fetch, "/tokenize", jsontext.encode({"content": prompt, "add_special": True})):
                    case {"tokens": list(tokens)}:
                        return len(tokens)
    return None
