"""Passes a back end's choices on under our id, identifiers restored, the end held until it is sure."""

import time
from typing import Any

from gateway import jsontext
from gateway.errors import BackendFailed
from gateway.translate.chunks import Choice, Delta, decode_answer
from gateway.translate.reader import Reader
from gateway.translate.terms import Filter, Json, Plan, ReplyTerms

_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning", "reasoning_text", "thinking")

Place = str | int  # a field of the delta, or the index of a tool call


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
        self._last_choices: list[Json] = []  # those with a finish reason: a client stops reading at one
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
            said = choice.pop("delta", None) or choice.get("message") or {}
            choice.pop("message", None)
            choice["delta" if self._stream else "message"] = said
            if not isinstance(choice.get("index"), int):
                choice["index"] = position
            self._tidy(read.delta or read.message or Delta(), said)
            is_last = bool(read.finish_reason or self._framing.is_whole)
            if self._reply.unmask:
                self._restore(choice["index"], said, is_last)
            (self._last_choices if is_last else going).append(choice)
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
            return jsontext.encode(self._head | {"choices": self._last_choices, "usage": counts})
        for (index, place), restorer in self._restorers.items():
            if held := restorer.flush():
                self._emit([{"index": index, "delta": _delta_with(held, place), "finish_reason": None}])
        for choice in self._last_choices:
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
            if fragment.index is None and self._stream:
                self._unindexed_calls += bool(function and function.name)
                call["index"] = max(self._unindexed_calls - 1, 0)

    def _restore(self, index: int, said: Json, is_last: bool) -> None:
        holders: list[tuple[Place, Json, str]] = [(name, said, name) for name in _TEXT_FIELDS]
        holders.append(("function_call", said.get("function_call") or {}, "arguments"))
        for position, call in enumerate(said.get("tool_calls") or ()):
            place = position if self._framing.is_whole else call["index"]
            holders.append((place, call.get("function") or {}, "arguments"))
        for place, holder, name in holders:
            if isinstance(holder.get(name), str):
                if (index, place) not in self._restorers:
                    is_json = name == "arguments" or (name == "content" and self._content_is_json)
                    self._restorers[index, place] = self._reply.restorer(json=is_json)
                restorer = self._restorers[index, place]
                holder[name] = restorer.feed(holder[name]) + (restorer.flush() if is_last else "")


def _delta_with(text: str, place: Place) -> Json:
    if isinstance(place, int):
        return {"tool_calls": [{"index": place, "function": {"arguments": text}}]}
    return {place: {"arguments": text} if place == "function_call" else text}
