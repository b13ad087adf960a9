"""Takes all the chunks of a body that have already arrived, in one step.

A model server sends each token as an HTTP chunk, and urllib3 spends five Python calls on each. Whatever is
not a run of whole, plainly framed chunks is left to urllib3.
"""

import ssl
from typing import Any


class ArrivedChunks:
    """Of urllib3's chunked response. The caller makes its socket non-blocking."""

    def __init__(self, response: Any) -> None:
        self._response = response
        self._is_plain = "content-encoding" not in response.headers

    @property
    def are_next(self) -> bool:
        """Whether urllib3 stands between two chunks, of a body that can be read without it."""
        return self._is_plain and self._response.chunk_left is None

    def take(self) -> tuple[bytes, bool]:
        """Their content, and whether nothing else is buffered."""
        reader = self._response._fp.fp
        try:
            buffered = reader.peek()
        except OSError as error:  # urllib3 will meet a failure again, as the end of the body
            return b"", isinstance(error, ssl.SSLWantReadError)
        size, _, rest = buffered.partition(b"\r\n")
        if size == b"%x" % (len(rest) - 2) != b"0" and rest.endswith(b"\r\n"):  # as usual: one token
            reader.read(len(buffered))
            return rest[:-2], True
        lines = buffered.split(b"\r\n")
        sizes, bodies = lines[0:-2:2], lines[1:-1:2]
        if b"" in bodies:  # the last chunk
            del sizes[(last := bodies.index(b"")) :], bodies[last:]
        framing = b"%x\r\n\r\n" * len(bodies) % tuple(map(len, bodies))
        self._is_plain = b"\r\n\r\n".join([*sizes, b""]).lower() == framing
        if not self._is_plain:
            return b"", False
        data = b"".join(bodies)
        return data, len(reader.read(len(framing) + len(data))) == len(buffered)
