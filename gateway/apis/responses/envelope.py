"""The `response` object around an answer's items, and the API's errors."""

import time
from collections.abc import Mapping

from msgspec import Raw

from gateway.apis.openai_errors import code_of
from gateway.conversation.events import End
from gateway.conversation.usage import Usage
from gateway.errors import GatewayError
from gateway.jsontext import Json

_ECHOED = (
    *("instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "metadata"),
    *("max_output_tokens", "temperature", "top_p"),
)
_ECHOED_ONLY_AT_THE_END = ("instructions", "tools")
_LARGEST_ECHO = 256 * 1024  # bytes of one field; it is held until the answer ends
_INCOMPLETE = {
    "max_tokens": "max_output_tokens",
    "model_context_window_exceeded": "max_output_tokens",
    "refusal": "content_filter",
    "pause_turn": "max_messages",
}


class Envelope:
    def __init__(self, generation_id: str, model: str, request: Mapping[str, Raw]) -> None:
        self.generation_id = generation_id
        # In JSON a line break can only be spacing, but in an event it would end the data.
        echo = {
            name: Raw(bytes(request[name]).replace(b"\n", b"").replace(b"\r", b""))
            for name in _ECHOED
            if name in request and len(request[name]) <= _LARGEST_ECHO
        }
        self._bulky = {name: echo.pop(name) for name in _ECHOED_ONLY_AT_THE_END if name in echo}
        self._head: Json = {
            "id": f"resp_{generation_id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "error": None,
            "incomplete_details": None,
            "store": False,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        } | echo

    def in_progress(self, output: list[Json]) -> Json:
        return self._head | {"status": "in_progress", "output": output, "usage": None}

    def finished(self, output: list[Json], end: End, usage: Usage) -> Json:
        """A Responses back end's `End.native` holds its other fields, and says best why it stopped."""
        reason = _INCOMPLETE.get(end.reason)
        others: Json = end.native or {"incomplete_details": reason and {"reason": reason}}
        details = others["incomplete_details"]
        status = "incomplete" if details else "completed"
        ending = {"status": status, "incomplete_details": details, "output": output, "usage": _usage(usage)}
        return others | self._head | self._bulky | ending

    def failed(self, output: list[Json], error: GatewayError) -> Json:
        # Codex tries again after any code that it does not know to be final.
        code = code_of(error) or ("server_error" if error.status >= 500 else "invalid_prompt")
        return self.in_progress(output) | {
            "status": "failed",
            "error": {"code": code, "message": error.message},
        }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
