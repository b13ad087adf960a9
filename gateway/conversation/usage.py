"""The tokens of one answer, or of all the answers that a request took."""

import operator

from msgspec import Struct
from msgspec.structs import astuple


class Usage(Struct, frozen=True, gc=False):
    input_tokens: int = 0  # less those read from a cache or written to one
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # those of the writes that last an hour
    output_tokens: int = 0
    reasoning_tokens: int = 0  # those of the output that were reasoning
    searches: int = 0
    estimated: bool = False

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        if self is NO_USAGE or other is NO_USAGE:
            return other if self is NO_USAGE else self
        *counts, estimated = map(operator.add, astuple(self), astuple(other))
        return Usage(*counts, bool(estimated))  # type: ignore[call-arg]


NO_USAGE = Usage()
