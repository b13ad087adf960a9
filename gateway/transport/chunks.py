"""Takes all the chunks of a body that have already arrived, in one step.

A model server sends each token as an HTTP chunk, and urllib3 spends five Python calls on each. Whatever is
not a run of whole, plainly framed chunks is left to urllib3.
"""

from collections.abc import Iterator
from typing import Any


def arriving(response: Any, most: int) -> Iterator[bytes]:
    """The body of urllib3's chunked response."""
    is_plain = "content-encoding" not in response.headers
    for chunk in response.read_chunked(most, decode_content=True):
        yield chunk
        while is_plain and response.chunk_left is None:
            reader = response._fp.fp
            lines = reader.peek().split(b"\r\n")
            sizes, bodies = lines[0:-2:2], lines[1:-1:2]
            if b"" in bodies:  # the last chunk
                del sizes[(last := bodies.index(b"")) :], bodies[last:]
            if not bodies:
                break
            framing = b"%x\r\n\r\n" * len(bodies) % tuple(map(len, bodies))
            if is_plain := b"\r\n\r\n".join([*sizes, b""]).lower() == framing:
                reader.read(len(framing) + len(data := b"".join(bodies)))
                yield data
