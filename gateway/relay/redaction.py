"""A back end's error message may quote the prompt, of which no text may be stored."""

import re

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint

_HIDDEN = "…"
_WORD = re.compile(r"\w+")
_WORD_OF_A_VALUE = re.compile(r'\w++(?!":)', re.ASCII)  # the names of fields give nothing away
_ESCAPE = re.compile(rb"\\(?:u\w{4}|[bfnrt])")
_QUOTED = re.compile(r"""(?<!\w)(["'`]).*?(?:\1(?!\w)|\Z)|:.*""", re.DOTALL)  # or all that follows a colon
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,13}|\d{1,3}")
_WINDOW, _OVERLAP = 128 * 1024, 256


def without_prompt(message: str, body: object) -> str:
    """The message, less the words that may have come from the body. Without the body, only our own words."""
    if body is None:
        return message.partition(":")[0]
    words = list(_WORD.finditer(message))
    texts = [word[0] for word in words]
    shared, shared_runs = _shared(texts, body if isinstance(body, bytes) else jsontext.encode(body))
    quoted = [each.span() for each in _QUOTED.finditer(message)]
    pieces: list[str] = []
    position = 0
    for at, word in enumerate(words):
        in_run = any(
            tuple(texts[start : start + 3]) in shared_runs for start in range(max(at - 2, 0), at + 1)
        )
        stands_out = not _PLAIN_WORD.fullmatch(word[0]) or any(a <= word.start() < b for a, b in quoted)
        if in_run or not word[0].isascii() or (word[0] in shared and stands_out):
            pieces += message[position : word.start()], _HIDDEN
            position = word.end()
    return re.sub(rf"{_HIDDEN}(?:\W*{_HIDDEN})+", _HIDDEN, "".join(pieces) + message[position:])


def _shared(words: list[str], body: bytes) -> tuple[set[str], set[tuple[str, ...]]]:
    """The words, and the runs of three, that the body has too."""
    wanted, wanted_runs = set(words), set(zip(words, words[1:], words[2:], strict=False))
    shared: set[str] = set()
    shared_runs: set[tuple[str, ...]] = set()
    for start in range(0, len(body), _WINDOW):
        checkpoint()
        text = _ESCAPE.sub(b" ", body[start : start + _WINDOW + _OVERLAP]).decode("latin-1")
        found = _WORD_OF_A_VALUE.findall(text)
        shared |= wanted.intersection(found)
        shared_runs |= wanted_runs.intersection(zip(found, found[1:], found[2:], strict=False))
    return shared, shared_runs
