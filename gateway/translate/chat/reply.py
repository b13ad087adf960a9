"""Passes a back end's choices on under our id, identifiers restored, the end held until it is sure."""

import time
from typing import Any

from gateway import jsontext
from gateway.errors import BackendFailed
from gateway.translate.chunks import Choice, Delta, decode_answer
from gateway.translate.reader import Reader
from gateway.translate.terms import Filter, Json, Plan, ReplyTerms

_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning", "reasoning_text", "thinking")

Place = tuple[str | int, ...]  # the path to a text in a delta; a number is the index of a tool call


class ChatReader(Reader):
    def __init__(
        self, plan: Plan, reply: ReplyTerms, choices: int, *, stream: bool, wants_usage: bool
    ) -> None:
        super().__init__(plan, reply, choices)
        self._stream, self._wants_usage = stream, wants_usage
        format = plan.body.get("response_format")
        self._content_is_json = isinstance(format, dict) and format.get("type") != "text"
        self._head = {
            "id": f"chatcmpl-{reply.generation_id}",
            "object": "chat.completion.chunk" if stream else "chat.completion",
            "created": int(time.time()),
            "model": reply.model,
        }
        self._events: list[bytes] = []
        self._last_choices: dict[int, Json] = {}  # held back: a client stops reading at a finish reason
        self._restorers: dict[tuple[int, Place], Filter] = {}
        self._unindexed_calls = 0

    def take(self) -> bytes:
        if not self.produced:
            return b""
        taken = b"".join(self._events)
        self._events.clear()
        return taken

    def _on_choices(self, choices: list[Choice], payload: bytes) -> None:
        if not (self._stream or self._framing.is_whole):
            raise BackendFailed("The back end streamed an answer that was asked for whole.")
        passed = decode_answer(payload, jsontext.ANY)["choices"]
        going: list[Json] = []
        for position, (read, choice) in enumerate(zip(choices, passed, strict=True)):
            sent = {name: choice.pop(name, None) for name in ("delta", "message")}
            said = sent["delta" if read.delta else "message"] or {}
            index = choice["index"] = position if read.index is None else read.index
            self._tidy(read.delta or read.message or Delta(), said)
            if self._reply.unmask:
                self._restore(index, said)
            if not self._stream:
                self._last_choices[index] = choice | {"message": said}
                continue
            if read.finish_reason:
                self._last_choices[index] = choice | {"delta": {}, "logprobs": None}
            if said or not read.finish_reason:
                going.append(choice | {"delta": said, "finish_reason": None})
        if going:
            self._emit(going)

    def _conclude(self) -> bytes:
        usage = self.usage
        prompt = usage.input_tokens + usage.cached_tokens
        counts: Json = {
            "prompt_tokens": prompt,
            "completion_tokens": usage.output_tokens,
            "total_tokens": prompt + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        }
        if usage.reasoning_tokens:
            counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
        if not self._stream:
            return jsontext.encode(self._head | {"choices": [*self._last_choices.values()], "usage": counts})
        for (index, place), restorer in self._restorers.items():
            if held := restorer.flush():
                self._emit([{"index": index, "delta": _delta_with(held, place), "finish_reason": None}])
        for choice in self._last_choices.values():
            self._emit([choice])
        if self._wants_usage:
            self._emit([], usage=counts)
        return b"".join([*self._events, b"data: [DONE]\n\n"])

    def _emit(self, choices: list[Json], **more: Any) -> None:
        self._events.append(b"data: %b\n\n" % jsontext.encode({**self._head, "choices": choices, **more}))

    def _tidy(self, delta: Delta, said: Json) -> None:
        """Count what was generated, and mend the oddities that the OpenAI SDK cannot read."""
        thought, text = delta.read()
        self._count_generated((thought or "") + (text or ""))
        if isinstance(delta.content, list):
            said |= {"content": text, "reasoning_content": thought} if thought else {"content": text}
        if delta.function_call:
            self._count_generated((delta.function_call.name or "") + delta.function_call.argument_text())
        for fragment, call in zip(delta.tool_calls or (), said.get("tool_calls") or (), strict=True):
            if function := fragment.function:
                arguments = call["function"]["arguments"] = function.argument_text()
                self._count_generated((function.name or "") + arguments)
            elif isinstance(custom := call.get("custom"), dict):
                self._count_generated(str(custom.get("input") or ""))
            if fragment.index is None and self._stream:
                self._unindexed_calls += bool(function and function.name)
                call["index"] = max(self._unindexed_calls - 1, 0)

    def _restore(self, index: int, said: Json) -> None:
        holders: list[tuple[Place, Any]] = [((name,), said) for name in _TEXT_FIELDS]
        holders.append((("function_call", "arguments"), said.get("function_call")))
        for position, call in enumerate(said.get("tool_calls") or ()):
            number = position if self._framing.is_whole else call["index"]
            holders.append(((number, "function", "arguments"), call.get("function")))
            holders.append(((number, "custom", "input"), call.get("custom")))
        for place, holder in holders:
            if isinstance(holder, dict) and isinstance(text := holder.get(name := place[-1]), str):
                if (index, place) not in self._restorers:
                    is_json = name == "arguments" or (name == "content" and self._content_is_json)
                    self._restorers[index, place] = self._reply.restorer(json=is_json)
                restorer = self._restorers[index, place]
                holder[name] = restorer.feed(text) + (restorer.flush() if self._framing.is_whole else "")


def _delta_with(value: Any, place: Place) -> Any:
    for step in reversed(place):
        value = {"tool_calls": [{"index": step, **value}]} if isinstance(step, int) else {step: value}
    return value
