"""JSON text, read as the characters that it stands for, in pieces and without a decoded copy of the whole."""

import json
import re
from collections.abc import Iterable, Iterator

import msgspec

from gateway.concurrency.fairness import checkpoint
from gateway.privacy.folding import QUOTE

_decode = json.JSONDecoder(strict=False).raw_decode  # takes raw line breaks and half a surrogate pair
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_SURROGATE = re.compile(rb"\\u[dD]")
_PIECE = 64 * 1024


def escape(text: str) -> str:
    """Return the text as it is written between the quotes of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


def string_of(pieces: Iterable[str]) -> msgspec.Raw:
    """Write one JSON string. As a `str`, a single emoji would make it four bytes a character."""
    written = bytearray(b'"')
    for piece in pieces:
        checkpoint()
        written += escape(piece).encode()
    written += b'"'
    return msgspec.Raw(written)


def is_json(text: bytes | bytearray) -> bool:
    if _SURROGATE.search(text):  # msgspec refuses half a surrogate pair
        text = text.replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")
    try:
        _skim(text)
    except (ValueError, RecursionError):
        return False
    return True


class JsonReader:
    """Moves through JSON text, or through the inside of one string. A string's quotes read as QUOTE."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._characters = 0
        self.position = 0  # in bytes
        self.is_in_string = False

    def __iter__(self) -> Iterator[str]:
        while self.position < len(self._data):
            checkpoint()
            yield self._read(_PIECE)

    def seek(self, characters: int) -> int:
        """Move on to an offset in the decoded text, and return its offset in bytes."""
        while self._characters < characters and self.position < len(self._data):
            # So many bytes never hold more than so many characters.
            if (size := characters - self._characters) > _PIECE:
                checkpoint()
            self._read(min(size, _PIECE))
        return self.position

    def _read(self, size: int) -> str:
        data, start = self._data, self.position
        end = min(start + size, len(data))
        for _ in range(3):  # to the end of a character
            if end == len(data) or data[end] & 0xC0 != 0x80:
                break
            end += 1
        piece = bytes(data[start:end])
        if (last := piece.rfind(b"\\", -6)) >= 0:  # to the end of an escape
            opens_escape = (last - len(piece[:last].rstrip(b"\\"))) % 2 == 0
            if opens_escape and (escaped := _ESCAPE.match(data, start + last)):
                end = max(end, escaped.end())
                piece = bytes(data[start:end])
        has_escapes = b"\\" in piece
        if has_escapes:  # after this, every quote opens or closes a string
            piece = piece.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
        self.is_in_string ^= piece.count(b'"') % 2 == 1
        text = piece.decode(errors="surrogateescape").replace('"', QUOTE)
        if has_escapes:
            text = _decode(f'"{text}"')[0]
        self.position, self._characters = end, self._characters + len(text)
        return text
