"""What OpenAI's two APIs have in common in reporting usage."""

from typing import Any

from msgspec import Struct

from gateway.conversation.usage import Usage

_MOST_TOKENS = 2**31 - 1


class TokenDetails(Struct, gc=False):
    cache_write_tokens: float | None = None
    cached_tokens: float | None = None
    reasoning_tokens: float | None = None


def first_count(*told: Any) -> int:
    """The first of these that is a count."""
    for number in told:
        if number and isinstance(number, int | float) and number > 0:
            return min(int(number), _MOST_TOKENS)
    return 0


def usage_of(prompt: int, cached: int, written: int, output: int, reasoning: int) -> Usage:
    """The prompt includes what a cache read and wrote, and the output includes the reasoning."""
    cached = min(cached, prompt)
    written = min(written, prompt - cached)
    return Usage(
        prompt - cached - written,
        cached,
        written,
        output_tokens=output,
        reasoning_tokens=min(reasoning, output),
    )
