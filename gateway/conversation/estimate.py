"""How many tokens a model would read in a request. Each back-end API says what its body's pieces are."""

import bisect
import functools
import itertools
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, AnyStr

import msgspec
from msgspec import Raw

from gateway import jsontext
from gateway.cached_list import CachedList, recall, resume
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.text_tokens import estimate_text
from gateway.jsontext import Json, without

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
_SAMPLES, _SAMPLE_LENGTH = 32, 240
_FEW_TURNS = 8  # are quicker to look into than to skip
_SAMPLED_FROM = 32_768  # characters
_ESCAPES = re.compile(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")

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


def count_resuming(
    body: Json, pieces_of: Callable[[Json], Iterable[PromptPiece]], turns: str, preamble: Sequence[str]
) -> int | None:
    """Like `count_prompt`, but it reads only what is new. None unless the conversation is a cached one."""
    if not isinstance(items := body[turns], CachedList):
        return None

    def tokens_of(name: str, value: Any) -> int:
        return count_prompt(pieces_of({turns: [], name: value})) - REPLY_OPENING_TOKENS

    def recalled(name: str, value: Any) -> int:
        given = value.copy() if isinstance(value, Raw) else value  # a Raw would keep the whole of its request
        return recall(items, ("tokens", name), given, lambda: tokens_of(name, value))

    # The first item is counted apart. It may be a system prompt with the time of day in it.
    tokens, at = resume(
        items, "tokens", 0, lambda sum, start, end: sum + tokens_of(turns, items[start:end]), first=1
    )
    tokens += recalled(turns, items[:1]) if items.settled else tokens_of(turns, items[:1])
    tokens += sum(recalled(name, body[name]) for name in preamble if name in body)
    rest = without(body, *preamble)
    return tokens + sample_prompt(rest | {turns: items[at:]}, pieces_of, None)


def sample_prompt(body: Json, pieces_of: Callable[[Json], Iterable[PromptPiece]], turns: str | None) -> int:
    """Like `count_prompt`, but of a long prompt it reads only evenly spaced samples.

    They start at a random place, so that no prompt can be written to look small. If `turns` names the body's
    list of turns, only those in which a sample falls are looked into.
    """
    listed = turns and body.get(turns)
    items = listed if isinstance(listed, list) and len(listed) > _FEW_TURNS else []
    fixed, texts = _split(pieces_of(body | {turns: []} if turns and items else body))
    sizes = [*map(len, texts), *map(len, map(jsontext.encode, items))]
    ends = list(itertools.accumulate(sizes, initial=0))
    if ends[-1] < _SAMPLED_FROM:
        return count_prompt(pieces_of(body) if items else [fixed, *texts])
    step = ends[-1] / _SAMPLES
    first, overhead = random.random() * step, 0.0
    samples: list[bytes] = []
    positions = [first + n * step for n in range(_SAMPLES)]
    for after, inside in itertools.groupby(positions, functools.partial(bisect.bisect, ends, hi=len(sizes))):
        at, size = after - 1, sizes[after - 1]
        if at < len(texts):
            tokens, own = REPLY_OPENING_TOKENS, [texts[at]]
        else:
            tokens, own = _split(pieces_of({turns or "": [items[at - len(texts)]]}))
        for position in inside:
            overhead += (tokens - REPLY_OPENING_TOKENS) / size
            samples.append(_sample(own, (position - ends[at]) / size, _SAMPLE_LENGTH / size))
    text = b"".join(samples).decode(errors="ignore")
    return fixed + round((overhead + estimate_text(text) / _SAMPLE_LENGTH) * step)


def _sample(texts: list[str | Raw], start: float, share: float) -> bytes:
    """A share of the texts, as the model reads it. It wraps around, so that all places weigh the same."""
    total = sum(map(len, texts))
    at, length = int(start * total), round(share * total)
    for text in texts:
        if at < len(text):
            break
        at -= len(text)
    else:
        return b""
    if isinstance(text, str):
        return _around(text, "\n", at, length).encode(errors="replace")
    whole = memoryview(text)
    sample = whole[at : at + length].tobytes()
    if len(sample) < length:
        sample += _around(whole[:length].tobytes(), b"", 0, length - len(sample))
    if whole[0] != ord('"'):
        sample = sample.replace(b'":', b'": ').replace(b',"', b', "')
    elif b"\\" in sample:
        sample = sample.replace(b"\\n", b"\n").replace(b'\\"', b'"').replace(b"\\t", b"\t")
    return _ESCAPES.sub(_characters, sample)


def _around(text: AnyStr, gap: AnyStr, start: int, length: int) -> AnyStr:
    sample = text[start : start + length]
    missing = length - len(sample)
    return sample + ((gap + text[:missing]) * (missing // len(text) + 1))[:missing] if missing else sample


def _characters(escapes: re.Match[bytes]) -> bytes:
    return bytes.fromhex(escapes[0].replace(b"\\u", b"").decode()).decode("utf-16-be", "ignore").encode()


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
