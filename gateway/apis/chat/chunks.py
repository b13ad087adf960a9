"""A Chat Completions reply or chunk, in every shape that back ends are known to send."""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from gateway import jsontext
from gateway.apis import hidden_errors
from gateway.apis.decoder import decode_answer
from gateway.apis.sse import is_keep_alive
from gateway.apis.text_events import TextEvents
from gateway.apis.token_counts import TokenDetails, first_count, usage_of
from gateway.conversation.usage import Usage
from gateway.errors import BackendErrorResponse


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Raw = Raw()

    def argument_text(self) -> str:
        """Most back ends send JSON text in a string; a few send the object itself."""
        raw = bytes(self.arguments)
        if raw[:1] == b'"':
            return str(decode_answer(raw, jsontext.ANY))
        return "" if raw == b"null" else raw.decode(errors="replace")


class CustomCall(Struct, gc=False):
    name: str | None = None
    input: str | None = None


class ToolCallDelta(Struct, gc=False):
    """All or part of a tool call."""

    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    custom: CustomCall | None = None
    extra_content: Any = None


class Part(Struct, gc=False):
    """Mistral's content is a list of these."""

    text: str | None = None
    thinking: "list[Part] | str | None" = None


class Delta(Struct, gc=False):
    content: str | list[Part] | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallDelta] | None = None
    function_call: Function | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_text: str | None = None
    thinking: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None

    def read(self) -> tuple[str | None, str | None]:
        """Its reasoning and its text. The same reasoning may stand in several fields."""
        thought = self.reasoning_content or self.reasoning or self.reasoning_text or self.thinking
        if not thought and self.reasoning_details:
            thought = "".join(str(d.get("text") or d.get("summary") or "") for d in self.reasoning_details)
        if isinstance(self.content, list):
            return thought or "".join(_text(part.thinking) for part in self.content), _text(self.content)
        return thought, self.content or self.refusal


def _text(parts: list[Part] | str | None) -> str:
    return parts if isinstance(parts, str) else "".join(part.text or "" for part in parts or ())


class ChunkChoice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    stop_reason: Any = None  # the stop sequence that matched, from vLLM
    matched_stop: Any = None  # and from SGLang
    error: Any = None
    usage: "Counts | None" = None  # Moonshot's place for it


class Counts(Struct, gc=False):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    total_tokens: float | None = None
    prompt_cache_hit_tokens: float | None = None
    cached_tokens: float | None = None
    num_cached_tokens: float | None = None
    cache_read_input_tokens: float | None = None
    cache_creation_input_tokens: float | None = None
    reasoning_tokens: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    input_tokens_details: TokenDetails | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None

    def read(self, reasoning_counted_apart: bool) -> Usage:
        of_prompt = self.prompt_tokens_details or self.input_tokens_details or TokenDetails()
        of_output = self.completion_tokens_details or TokenDetails()
        prompt = first_count(self.prompt_tokens, self.input_tokens)
        output = first_count(self.completion_tokens, self.output_tokens)
        total = first_count(self.total_tokens)
        reasoning = first_count(of_output.reasoning_tokens, self.reasoning_tokens)
        written = first_count(of_prompt.cache_write_tokens, self.cache_creation_input_tokens)
        cached = first_count(
            of_prompt.cached_tokens,
            self.prompt_cache_hit_tokens,
            self.cached_tokens,
            self.num_cached_tokens,
            self.cache_read_input_tokens,
        )
        if reasoning_counted_apart or total - prompt == output + reasoning:
            output = max(output, total - prompt)
        if first_count(self.cache_read_input_tokens) + written > prompt:  # counted apart, as Anthropic does
            prompt += cached + written
        return usage_of(prompt, cached, written, output, reasoning)

    def add_timings(self, timings: dict[str, Any]) -> None:
        cached, read, written = (
            first_count(timings.get(name)) for name in ("cache_n", "prompt_n", "predicted_n")
        )
        self.num_cached_tokens = self.num_cached_tokens or cached
        self.input_tokens = self.input_tokens or cached + read
        self.output_tokens = self.output_tokens or written


class _Groq(Struct, gc=False):
    usage: Counts | None = None
    error: Any = None


class Chunk(Struct, gc=False):
    choices: list[ChunkChoice] | None = None
    usage: Counts | None = None
    x_groq: _Groq | None = None
    timings: Any = None  # llama.cpp's
    base_resp: Any = None  # MiniMax's status
    error: Any = None
    detail: Any = None
    object: Any = None


class _ContentDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: str
    role: str | None = None
    reasoning_content: None = None
    reasoning: None = None
    refusal: None = None
    tool_calls: None = None


class _TextChoice(Struct, forbid_unknown_fields=True, gc=False):
    delta: _ContentDelta
    index: Literal[0] = 0
    finish_reason: None = None
    native_finish_reason: None = None
    logprobs: None = None
    token_ids: None = None
    matched_stop: None = None


class _OneChoice(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    first: _TextChoice


class _TextChunk(Struct, gc=False):
    """Most of a stream: some more text, and nothing else."""

    choices: _OneChoice
    usage: None = None
    x_groq: None = None
    timings: None = None
    base_resp: None = None
    error: None = None


TEXT_CHUNKS = TextEvents(_TextChunk, "choices.first.delta.content")
_DECODER = msgspec.json.Decoder(Chunk)


def read_chunk(payload: bytes, *, is_whole: bool) -> Chunk:
    try:
        chunk = _DECODER.decode(payload)
    except (ValueError, RecursionError):
        if not is_whole and is_keep_alive(payload):
            return Chunk()
        if not is_whole and payload[:1].isalpha():
            raise BackendErrorResponse(payload) from None
        if payload.startswith(b"["):
            _check_for_error(payload, is_whole=is_whole)
        chunk = decode_answer(payload, _DECODER)
    if groq := chunk.x_groq:
        chunk.usage = chunk.usage or groq.usage
        if groq.error:
            raise BackendErrorResponse(jsontext.encode({"error": groq.error}))
    if chunk.error or (not chunk.choices and (chunk.detail or chunk.object == "error")):
        raise BackendErrorResponse(payload)
    if chunk.base_resp and (error := hidden_errors.find(chunk.base_resp)):
        raise error
    if not chunk.choices and (is_whole or not chunk.usage):
        _check_for_error(payload, is_whole=is_whole)
    return chunk


def _check_for_error(payload: bytes, *, is_whole: bool) -> None:
    body = decode_answer(payload, jsontext.ANY)
    if error := hidden_errors.find(body) or (is_whole and hidden_errors.find(body, is_sure=True)):
        raise error
