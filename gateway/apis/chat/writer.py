"""Writes a Chat Completions reply: as chunks while it comes, or whole at the end."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Any

from gateway import jsontext
from gateway.apis.openai_errors import error_body
from gateway.conversation.events import Annotation, Arguments, Choice, End, Event, Text, Thinking, ToolCall
from gateway.conversation.usage import Usage
from gateway.errors import GatewayError
from gateway.jsontext import Json

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "tool_use": "tool_calls",
}


def _usage(usage: Usage) -> Json:
    counts: Json = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
    if usage.cache_write_tokens:
        counts["prompt_tokens_details"]["cache_write_tokens"] = usage.cache_write_tokens
    if usage.reasoning_tokens:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts


class _ChatWriter(ABC):
    ping = b": ping\n\n"

    def __init__(self, generation_id: str, model: str, kind: str) -> None:
        self._generation_id = generation_id
        self._head = {
            "id": f"chatcmpl-{generation_id}",
            "object": kind,
            "created": int(time.time()),
            "model": model,
        }
        self._choice = self._call_ids = 0
        self._calls: Counter[int] = Counter()  # of each choice
        self._finish_reasons: dict[int, str] = {}  # held until the end: a client stops reading at one
        self.calls_as_function = False  # in the older form, for a client that sent `functions`

    def new_call_id(self) -> str:
        self._call_ids += 1
        return f"call_{self._generation_id}_{self._call_ids - 1}"

    def opening(self) -> bytes:
        return b""

    def write(self, events: Iterable[Event]) -> bytes:
        for event in events:
            if isinstance(event, Text):
                self._add({event.native or "content": event.text})
            elif isinstance(event, Thinking):
                self._add(dict.fromkeys(event.native or ["reasoning_content"], event.text))
            elif isinstance(event, ToolCall):
                self._add_call(event)
            elif isinstance(event, Arguments):
                index = self._calls[self._choice] - 1
                self._add({"tool_calls": [{"index": index, "function": {"arguments": event.text}}]})
            elif isinstance(event, Annotation):
                self._add(event.native.delta, event.native.choice)
            elif isinstance(event, Choice):
                self._choice = event.index
            elif isinstance(event, End):
                reason = event.native or _FINISH_REASONS.get(event.reason, "stop")
                is_legacy = reason == "tool_calls" and self.calls_as_function
                self._finish_reasons[self._choice] = "function_call" if is_legacy else reason
        return self._take()

    def fail(self, error: GatewayError) -> bytes:
        return b"data: %b\n\n" % jsontext.encode(error_body(error, self._generation_id))

    def _add_call(self, call: ToolCall) -> None:
        kind, field = ("function", "arguments") if call.is_json else ("custom", "input")
        function = {"name": call.name, field: call.arguments or ""}
        if call.native == "function_call" or self.calls_as_function:
            self.calls_as_function = True
            self._add({"function_call": function})
            return
        written = {"index": self._calls[self._choice], "id": call.id, "type": kind, kind: function}
        self._calls[self._choice] += 1
        self._add({"tool_calls": [written | (call.native or {})]})

    @abstractmethod
    def _add(self, delta: Json, of_choice: Json | None = None) -> None: ...

    def _take(self) -> bytes:
        return b""


class ChatStreamWriter(_ChatWriter):
    def __init__(self, generation_id: str, model: str, *, wants_usage: bool) -> None:
        super().__init__(generation_id, model, "chat.completion.chunk")
        self._wants_usage = wants_usage
        self._begun: set[int] = set()
        self._chunks: list[bytes] = []

    def finish(self, usage: Usage) -> bytes:
        for choice, reason in self._finish_reasons.items():
            self._choice = choice
            self._add({}, {"finish_reason": reason})
        if self._wants_usage:
            self._emit(choices=[], usage=_usage(usage))
        return self._take() + b"data: [DONE]\n\n"

    def _add(self, delta: Json, of_choice: Json | None = None) -> None:
        if self._choice not in self._begun:
            self._begun.add(self._choice)
            delta = {"role": "assistant"} | delta
        self._emit(
            choices=[{"index": self._choice, "delta": delta, "finish_reason": None, **(of_choice or {})}]
        )

    def _emit(self, **fields: Any) -> None:
        self._chunks.append(b"data: %b\n\n" % jsontext.encode(self._head | fields))

    def _take(self) -> bytes:
        taken = b"".join(self._chunks)
        self._chunks.clear()
        return taken


class ChatMessageWriter(_ChatWriter):
    def __init__(self, generation_id: str, model: str) -> None:
        super().__init__(generation_id, model, "chat.completion")
        self._deltas: dict[int, list[Json]] = {}

    def finish(self, usage: Usage) -> bytes:
        choices = []
        for index, reason in sorted(self._finish_reasons.items()):
            choice = _merged([{"message": {"role": "assistant"}}, *self._deltas.get(index, ())])
            choice["message"].setdefault("content", None)
            for call in choice["message"].get("tool_calls", ()):
                del call["index"]
            choices.append({"index": index, "finish_reason": reason} | choice)
        return jsontext.encode(self._head | {"choices": choices, "usage": _usage(usage)})

    def _add(self, delta: Json, of_choice: Json | None = None) -> None:
        self._deltas.setdefault(self._choice, []).append({"message": delta, **(of_choice or {})})


def _merged(parts: list[Any]) -> Any:
    """Deltas as one value, as a client would join them: texts and lists grow, the rest is replaced."""
    parts = [part for part in parts if type(part) is type(parts[-1])]
    if isinstance(parts[-1], dict):
        names = dict.fromkeys(name for part in parts for name in part)
        return {name: _merged([part[name] for part in parts if name in part]) for name in names}
    if isinstance(parts[-1], list):
        return [item for part in parts for item in part]
    return "".join(parts) if isinstance(parts[-1], str) else parts[-1]
