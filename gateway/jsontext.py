"""JSON as clients and back ends really write it."""

import codecs
import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

encode = msgspec.json.Encoder().encode

# Fractions stay as they were written: a float would round them.
ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder(float_hook=msgspec.Raw)
_UNPARSED = msgspec.json.Decoder(msgspec.Raw)

_HALF_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]\w\w\\u[dD])[c-fC-F]\w\w)"
)
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')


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
    return _HALF_PAIR.sub(rb"\\ufffd", data.replace(b"\\\\", b"\0")).replace(b"\0", b"\\\\")


def compact(value: msgspec.Raw) -> str:
    """One spelling for a value, however it was spaced and escaped. Numbers are not touched."""
    return unescaped(msgspec.json.format(value, indent=-1)).decode(errors="replace")


def unescaped(text: bytes) -> bytes:
    """The same JSON, with characters in place of their escapes."""
    if text.find(b"\\u") < 0:
        return text
    return _STRING.sub(lambda string: encode(ANY.decode(string[0].decode(errors="replace"))), text)


def spelling(value: Any) -> str:
    """A short value as a message would quote it."""
    return encode(value).decode(errors="replace").strip('"')


def compact_object(text: str) -> str | None:
    """The compact form of a JSON object, or None if the text is anything else."""
    if not text.lstrip().startswith("{"):
        return None
    try:
        return compact(decode(text.encode(), _UNPARSED))
    except (BadJson, RecursionError):
        return None
