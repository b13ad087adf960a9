"""What a model says, and the writes in which a Chat Completions back end sends it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import json

from bench.backend import END_OF_STREAM, STREAM_HEAD, Step, event, response

Call = tuple[str, dict[str, Any]]  # a tool's name and its arguments

_FRAGMENT = 8  # characters of tool arguments in one chunk
_ENVELOPE = {"id": "chatcmpl-bench", "created": 1, "model": "bench"}


class Usage(NamedTuple):
    input: int  # without the cached ones
    cached: int
    output: int


@dataclass(frozen=True)
class Answer:
    tokens: Sequence[str]
    calls: Sequence[Call] = ()
    usage: Usage = Usage(20, 0, 30)  # noqa: RUF009

    @property
    def text(self) -> str:
        return "".join(self.tokens)

    def whole(self) -> bytes:
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = [
                _call(index, name, json.encode(arguments).decode())
                for index, (name, arguments) in enumerate(self.calls)
            ]
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return response(200, _ENVELOPE | {"object": "chat.completion", "choices": [choice]} | self._usage)

    def streamed(self, gap: float = 0) -> list[Step]:
        """An HTTP chunk for each token: `gap` seconds apart, or all in one write."""
        opening, events, ending = self.opening(), self.events(), self.ending()
        if not gap:
            return [b"".join([opening, *events, ending])]
        return [opening, *(step for each in events for step in (gap, each)), ending]

    def opening(self) -> bytes:
        return STREAM_HEAD + _delta({"role": "assistant", "content": ""})

    def events(self) -> list[bytes]:
        return [_delta(delta) for delta in self._deltas()]

    def ending(self) -> bytes:
        usage = _chunk(choices=[], **self._usage)
        return _delta({}, self._finish_reason) + usage + event(b"[DONE]") + END_OF_STREAM

    def _deltas(self) -> Iterator[dict[str, Any]]:
        yield from ({"content": token} for token in self.tokens)
        for index, (name, arguments) in enumerate(self.calls):
            yield {"tool_calls": [_call(index, name, "") | {"index": index}]}
            text = json.encode(arguments).decode()
            for start in range(0, len(text), _FRAGMENT):
                fragment = {"arguments": text[start : start + _FRAGMENT]}
                yield {"tool_calls": [{"index": index, "function": fragment}]}

    @property
    def _finish_reason(self) -> str:
        return "tool_calls" if self.calls else "stop"

    @property
    def _usage(self) -> dict[str, Any]:
        prompt, output = self.usage.input + self.usage.cached, self.usage.output
        usage: dict[str, Any] = {"prompt_tokens": prompt, "completion_tokens": output}
        if self.usage.cached:
            usage["prompt_tokens_details"] = {"cached_tokens": self.usage.cached}
        return {"usage": usage | {"total_tokens": prompt + output}}


def _call(index: int, name: str, arguments: str) -> dict[str, Any]:
    return {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}


def _delta(delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
    return _chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def _chunk(**fields: Any) -> bytes:
    return event(json.encode(_ENVELOPE | {"object": "chat.completion.chunk"} | fields))
