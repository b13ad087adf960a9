"""Cuts a back end's body into JSON chunks: the data of each server-sent event, or one whole reply."""

import codecs

from gateway.errors import BackendFailed

LARGEST_CHUNK = 64 * 2**20
DONE = b"[DONE]"


class Framing:
    def __init__(self) -> None:
        self.is_whole: bool | None = None  # by the first bytes, since content types are not reliable
        self._pending: list[bytes] = []  # an unfinished line, or all of a whole reply
        self._data: list[bytes] = []
        self._size = 0
        self._is_error = self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        self._size += len(data)
        if self._size > LARGEST_CHUNK:
            raise BackendFailed("The back end sent more than 64 MiB in one piece.")
        if self.is_whole is None:
            data = self._detect(data)
        if self.is_whole or not data:
            self._pending.append(data)
            return []
        if self._after_return and data[0] == 10:  # the rest of a CRLF
            data = data[1:]
        last = data[-1:]
        self._after_return = last == b"\r"
        lines = data.splitlines()
        rest = lines.pop() if last and last not in b"\r\n" else None
        if self._pending and lines:
            lines[0] = b"".join([*self._pending, lines[0]])
            self._pending = []
        if rest:
            self._pending.append(rest)
        return self._events(lines)

    def end(self) -> list[bytes]:
        rest, self._pending = b"".join(self._pending), []
        return [rest] if self.is_whole else self._events([rest, b""])

    def _detect(self, data: bytes) -> bytes:
        data = b"".join([*self._pending, data])
        self._pending = []
        if codecs.BOM_UTF8.startswith(data):
            self._pending.append(data)
            return b""
        if data := data.removeprefix(codecs.BOM_UTF8).lstrip():
            self.is_whole = data[0] in b"{["
        return data

    def _events(self, lines: list[bytes]) -> list[bytes]:
        chunks, data = [], self._data
        for line in lines:
            if line[:5] == b"data:":
                data.append(line[5:])
            elif not line:
                if chunk := b"\n".join(data).strip():
                    chunks.append(_as_error(chunk) if self._is_error else chunk)
                data.clear()
                self._size, self._is_error = 0, False
            elif line.startswith(b"error:"):  # older llama.cpp
                data.append(line[6:])
                self._is_error = True
            elif line.replace(b" ", b"") == b"event:error":
                self._is_error = True
        return chunks


def _as_error(chunk: bytes) -> bytes:
    return b'{"error":%b}' % (chunk if chunk.startswith(b"{") else b'"unreadable error"')
