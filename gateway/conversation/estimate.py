"""How many tokens a model would read in a request. Each back-end API says what its body's pieces are."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.text_tokens import estimate_text

# What a chat template adds, in the ChatML style that most open models use.
REPLY_OPENING_TOKENS = 3
MESSAGE_TOKENS = 4
TOOL_CALL_TOKENS = 12
TOOL_RESULT_TOKENS = 4
TOOL_INSTRUCTIONS_TOKENS = 80

# Vision models scale a picture down, so its size in bytes says nothing. This is about 1.2 megapixels.
IMAGE_TOKENS = 1_600
# A file is taken for a PDF whose pages each cost as much as a picture.
_FILE_CHARACTERS_PER_PAGE = 64_000
_MOST_FILE_PAGES = 100

BATCH_CHARACTERS = 32_768
_MOST_RESPACED_BYTES = 2**20
_SAMPLES, _SAMPLE_LENGTH = 48, 192
_SAMPLED_FROM = 32_768  # characters

# A number of tokens, a text, or a JSON value that the model reads as it is written.
PromptPiece = int | str | Raw


def json_piece(value: Any) -> str | Raw:
    if isinstance(value, str | Raw):
        return value
    return "" if value is None else Raw(jsontext.encode(value))


def file_tokens(base64_length: int) -> int:
    return IMAGE_TOKENS * min(1 + base64_length // _FILE_CHARACTERS_PER_PAGE, _MOST_FILE_PAGES)


def count_prompt(pieces: Iterable[PromptPiece], count_text: Callable[[str], int] = estimate_text) -> int:
    """`count_text` gets the text in batches of at most BATCH_CHARACTERS."""
    fixed, texts = _split(pieces)
    return fixed + sum(map(count_text, _batches(map(_decoded, texts))))


def sample_prompt(pieces: Iterable[PromptPiece]) -> int:
    """Like `count_prompt`, but of a long prompt it reads only evenly spaced samples.

    They start at a random place, so that no prompt can be written to look small.
    """
    fixed, texts = _split(pieces)
    if (length := sum(map(len, texts))) < _SAMPLED_FROM:
        return count_prompt([fixed, *texts])
    step = length / _SAMPLES
    position, samples = random.random() * step, []
    for piece in texts:
        if position < len(piece):
            text = _decoded(piece)
            scale = len(text) / len(piece)  # escapes and UTF-8 make a Raw longer than its text
            while position < len(piece):
                samples.append(_sample(text, int(position * scale), round(_SAMPLE_LENGTH * scale)))
                position += step
        position -= len(piece)
    return fixed + round(estimate_text("".join(samples)) * step / _SAMPLE_LENGTH)


def _sample(text: str, start: int, length: int) -> str:
    """Past the text's end it wraps around, so that every sample weighs the same."""
    sample = text[start : start + length]
    missing = length - len(sample)
    return (
        sample + (f"\n{text[:missing]}" * (missing // (len(text) + 1) + 1))[:missing] if missing else sample
    )


def _split(pieces: Iterable[PromptPiece]) -> tuple[int, list[str | Raw]]:
    fixed, texts = 0, []
    for piece in pieces:
        if isinstance(piece, int):
            fixed += piece
        elif piece:
            texts.append(piece)
    return fixed, texts


def _decoded(piece: str | Raw) -> str:
    """JSON gets the spaces that templates put after `,` and `:`."""
    if isinstance(piece, str):
        return piece
    try:
        if memoryview(piece)[0] == ord('"'):
            return str(jsontext.decode(piece, jsontext.ANY))
        if len(piece) <= _MOST_RESPACED_BYTES:
            return msgspec.json.format(jsontext.unescaped(bytes(piece)), indent=0).decode(errors="replace")
    except (ValueError, RecursionError):  # invalid UTF-8, or endless nesting
        pass
    return str(piece, errors="replace")


def _batches(texts: Iterable[str]) -> Iterator[str]:
    """Join short texts and split long ones: a call has a price, and a long one holds the event loop."""
    batch: list[str] = []
    size = 0
    for text in texts:
        checkpoint()
        for start in range(0, len(text), BATCH_CHARACTERS):
            piece = text[start : start + BATCH_CHARACTERS]
            if size + len(piece) > BATCH_CHARACTERS:
                checkpoint()
                yield "\n".join(batch)
                batch, size = [], 0
            batch.append(piece)
            size += len(piece) + 1
    if batch:
        yield "\n".join(batch)
