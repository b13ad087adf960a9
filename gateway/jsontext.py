"""JSON as clients and back ends really write it."""

import codecs
import contextlib
import random
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from gateway.concurrency.fairness import checkpoint

T = TypeVar("T")
Json = dict[str, Any]

LARGEST_BODY = 32 * 2**20  # of a request, of an unstreamed answer, or of one event
MOST_ELEMENTS = 1_200_000  # keys and values; each takes up to 100 bytes once it is parsed

encode = msgspec.json.Encoder().encode

# Fractions stay as they were written: a float would round them.
ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder(float_hook=msgspec.Raw)
FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_UNPARSED = msgspec.json.Decoder(msgspec.Raw)

_HALF_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]\w\w\\u[dD])[c-fC-F]\w\w)"
)
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"{[,:"))
_SCAN_WINDOW = 256 * 1024
_SAMPLE, _STRATUM = 128, 8192  # so many bytes are looked at, of every so many


class BadJson(ValueError):
    """The text is not JSON, or not of the expected shape."""


def decode(data: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode; half a surrogate pair, which msgspec refuses, becomes U+FFFD."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_mend(bytes(data).removeprefix(codecs.BOM_UTF8)))
    except RecursionError:
        raise BadJson("JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadJson(str(error)) from None


def _mend(data: bytes) -> bytes:
    # Escaped backslashes step aside, so that each one left begins an escape. JSON holds no raw NUL.
    if b"\0" in data:
        return data
    return _HALF_PAIR.sub(_replacement_character, data.replace(b"\\\\", b"\0")).replace(b"\0", b"\\\\")


def _replacement_character(_: re.Match[bytes]) -> bytes:
    checkpoint()
    return rb"\ufffd"


def count_elements(data: bytes) -> int:
    """About how many keys and values the JSON has, without parsing it. Exact near MOST_ELEMENTS."""
    if len(data) < _STRATUM:
        return _punctuation(data)
    # Each sample has its own random place, so that no body can be written to dodge them.
    starts = [at + int(random.random() * _STRATUM) for at in range(0, len(data), _STRATUM)]
    roughly = _punctuation(b"".join([data[at : at + _SAMPLE] for at in starts])) * _STRATUM // _SAMPLE
    if roughly < MOST_ELEMENTS // 16:
        return roughly
    count, in_string, escaping = 0, False, False
    for start in range(0, len(data), _SCAN_WINDOW):
        checkpoint()
        window = data[start + escaping : start + _SCAN_WINDOW].replace(b"\\\\", b"")
        pieces = window.replace(b'\\"', b"").split(b'"')
        count += _punctuation(b"".join(pieces[in_string::2]))
        in_string, escaping = in_string ^ (len(pieces) % 2 == 0), window.endswith(b"\\")
        if count > MOST_ELEMENTS:
            break
    return count


def _punctuation(data: bytes) -> int:
    return len(data.translate(None, _NOT_PUNCTUATION))


def is_utf8(data: bytes) -> bool:
    decoder, view = codecs.getincrementaldecoder("utf-8")(), memoryview(data)
    try:
        for start in range(0, len(data), _SCAN_WINDOW):
            decoder.decode(view[start : start + _SCAN_WINDOW])
    except UnicodeDecodeError:
        return False
    return True


def join(texts: Iterable[str | msgspec.Raw], separator: str) -> str | msgspec.Raw:
    """Texts as one string, less the empty ones. A `Raw` is a JSON string that has not been decoded."""
    kept: list[Any] = [*filter(None, texts)]
    if len(kept) == 1:
        return kept[0]  # type: ignore[no-any-return]
    if all(isinstance(text, str) and (len(text) < 256 or text.isascii()) for text in kept):
        return separator.join(kept)
    # As a str, one emoji would make every character of the result take four bytes.
    joined = bytearray(b'"')
    for at, text in enumerate(kept):
        for piece in _in_slices(separator if at else "", text):
            joined += memoryview(encode(piece) if isinstance(piece, str) else piece)[1:-1]
    joined += b'"'
    return msgspec.Raw(joined)


def _in_slices(*texts: str | msgspec.Raw) -> Iterator[str | msgspec.Raw]:
    """Encoding a whole str would leave a UTF-8 copy attached to it."""
    for text in texts:
        if isinstance(text, str):
            yield from (text[start : start + _SCAN_WINDOW] for start in range(0, len(text), _SCAN_WINDOW))
        else:
            yield text


def compact(value: msgspec.Raw) -> str:
    """One spelling for a value, however it was spaced and escaped. Numbers are not touched."""
    text = msgspec.json.format(value, indent=-1)
    if text.find(b"\\u") < 0:
        return text.decode(errors="replace")
    if len(text) < _SCAN_WINDOW and b"-0" not in text:
        with contextlib.suppress(ValueError, RecursionError):
            # Several times quicker than string by string, and the same unless a key repeats.
            if (quick := encode(ANY.decode(text))).count(b":") == text.count(b":"):
                return quick.decode()
    return unescaped(text).decode(errors="replace")


def unescaped(text: bytes) -> bytes:
    """The same JSON, with characters in place of their escapes."""
    if text.find(b"\\u") < 0:
        return text
    return _STRING.sub(_unescaped_string, text)


def _unescaped_string(string: re.Match[bytes]) -> bytes:
    checkpoint()
    return encode(ANY.decode(string[0].decode(errors="replace")))


def spelling(value: Any) -> str:
    """A short value as a message would quote it."""
    return encode(value).decode(errors="replace").strip('"')


def as_object(text: str) -> msgspec.Raw | None:
    """A JSON object as it is written, or None if the text is anything else."""
    try:
        return decode(text.encode(), _UNPARSED) if text.lstrip().startswith("{") else None
    except BadJson:
        return None


def compact_object(text: str) -> str | None:
    """Likewise, in its compact form."""
    try:
        return compact(value) if (value := as_object(text)) else None
    except (BadJson, RecursionError):
        return None


def call_input(arguments: str) -> msgspec.Raw:
    """An earlier call's arguments as an object, whatever the model wrote."""
    return as_object(arguments or "{}") or msgspec.Raw(encode({"_malformed_arguments": arguments}))


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def others(fields: Json, known: Collection[str]) -> Json:
    """The fields that are neither known nor null."""
    return {name: value for name, value in fields.items() if name not in known and value is not None}
