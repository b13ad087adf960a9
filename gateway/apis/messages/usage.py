"""A Messages back end's token counts, as it bills them."""

from typing import Any

from gateway.apis.adjustments import value_at
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.usage import Usage
from gateway.jsontext import Json

_MOST = 10**9


def billed(counts: Json) -> Usage:
    usage = _read(counts)
    for step in iterations if isinstance(iterations := counts.get("iterations"), list) else ():
        checkpoint()
        if value_at(step, "type") == "compaction":  # the totals leave these out
            usage += _read(step)
    return usage


def _read(counts: Json) -> Usage:
    def count(path: str) -> int:
        told: Any = value_at(counts, path)
        return min(told, _MOST) if isinstance(told, int) and told > 0 else 0

    written, output = count("cache_creation_input_tokens"), count("output_tokens")
    return Usage(
        input_tokens=count("input_tokens"),
        cached_tokens=count("cache_read_input_tokens"),
        cache_write_tokens=written,
        cache_write_1h_tokens=min(count("cache_creation.ephemeral_1h_input_tokens"), written),
        output_tokens=output,
        reasoning_tokens=min(count("output_tokens_details.thinking_tokens"), output),
        searches=count("server_tool_use.web_search_requests"),
    )
