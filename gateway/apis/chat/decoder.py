"""Reads a Chat Completions answer into events. A whole reply is a stream of one chunk."""

import re
from typing import NamedTuple

from msgspec.structs import asdict, replace

from gateway import jsontext
from gateway.apis.base import BackendRequest
from gateway.apis.chat.chunks import TEXT_CHUNKS, ChunkChoice, Counts, Delta, ToolCallDelta, read_chunk
from gateway.apis.decoder import Decoder, decode_answer
from gateway.apis.sse import DONE
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import signature
from gateway.conversation.events import Annotation, CallFragment, Choice, End, Signature, Text, Thinking
from gateway.conversation.usage import Usage
from gateway.errors import BackendErrorResponse
from gateway.jsontext import Json, others

_FAILED = re.compile(r"error|abort|cancel|fail|time_?out|insufficient|malformed|unexpected")
_CUT_OFF = re.compile(r"length|max_(?:output_)?tokens|context_window")
_REFUSED = re.compile(r"content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|spii")

_NO_COUNTS = Counts()
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_READ_OF_DELTA = frozenset({"role", "content", "refusal", "tool_calls", "function_call", *_REASONING_FIELDS})
_READ_OF_CHOICE = frozenset({"index", "delta", "message", "finish_reason", "usage"})
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class Extras(NamedTuple):
    """The fields of a choice and of its delta that only a Chat Completions client can use."""

    choice: Json
    delta: Json


class ChatDecoder(Decoder):
    def __init__(self, sent: BackendRequest) -> None:
        super().__init__(TEXT_CHUNKS)
        self._profile, self._choices = sent.options.backend.profile, sent.choices
        self._passes_through = sent.passes_through
        self._stop_sequences = () if sent.passes_through else sent.body.get("stop", ())
        self._counts = _NO_COUNTS
        self._timings: Json = {}
        self._choice = 0
        self._ends: dict[int, End] = {}
        self._finished: set[int] = set()
        self._details: list[Json] = []  # OpenRouter's reasoning_details, which the next turn needs
        self._details_size = 0

    @property
    def is_finished(self) -> bool:
        return len(self._finished) >= self._choices

    @property
    def buffered(self) -> int:
        return self._framing.buffered + self._details_size

    @property
    def usage(self) -> Usage:
        counts = self._counts
        if self._timings:
            (counts := replace(counts)).add_timings(self._timings)
        return counts.read(self._profile.reasoning_counted_apart)

    def _has_reached_its_end(self) -> bool:
        return self.is_done or self.is_finished

    def _end_answer(self) -> None:
        self._sign()
        for index in sorted(self._ends) or [0]:
            self._select(index)
            self._add(self._ends.get(index) or End("end_turn"))

    def _read_payload(self, payload: bytes) -> None:
        self._read_texts, self.is_done = None, payload == DONE
        if self.is_done or not payload:
            return
        chunk = read_chunk(payload, is_whole=self.is_whole)
        if counts := chunk.usage or (chunk.choices[0].usage if chunk.choices else None):
            self._add_counts(counts)
        if isinstance(chunk.timings, dict):
            self._timings = chunk.timings
        if not chunk.choices:
            if self.is_whole:
                raise _failure("Its reply has no choices.")
        elif self._passes_through:
            self._pass_choices(chunk.choices, payload)
        else:
            self._read_choice(chunk.choices[0])
        self.is_done = self.is_whole
        if self._text and self._choices == 1 and not (self._ends or self._finished or self._details):
            self._read_texts = TEXT_CHUNKS.texts

    def _add_counts(self, counts: Counts) -> None:
        """The latest figures hold, but a later chunk may leave some out, or have them as 0."""
        if self._counts != _NO_COUNTS:
            counts = replace(self._counts, **{name: value for name, value in asdict(counts).items() if value})
        self._counts = counts

    def _pass_choices(self, choices: list[ChunkChoice], payload: bytes) -> None:
        as_sent = decode_answer(payload, jsontext.ANY)["choices"]
        for position, (choice, fields) in enumerate(zip(choices, as_sent, strict=True)):
            if self._choices > 1:
                self._select((position if choice.index is None else choice.index) % self._choices)
                self._ends.setdefault(self._choice, End("end_turn"))
            elif position:
                return
            self._read_choice(choice)
            delta = fields.get("delta" if choice.delta else "message") or {}
            extras = Extras(others(fields, _READ_OF_CHOICE), others(delta, _READ_OF_DELTA))
            if extras.choice or extras.delta:
                self._add(Annotation(extras, len(payload), any(map(extras.delta.get, ("audio", "images")))))

    def _read_choice(self, choice: ChunkChoice) -> None:
        if choice.finish_reason or choice.error or self._finished or self._framing.is_whole:
            self._check_end(choice)
        if not (delta := choice.delta or choice.message):
            return
        thought, text = delta.read()
        if delta.reasoning_details and not self._passes_through:
            self._add_details(delta.reasoning_details)
        if thought:
            self._add_thought(thought, delta)
        if text:
            if self._details:
                self._sign()
            if delta.refusal and not delta.content:
                self._ends[self._choice] = End("refusal", native="stop" if self._passes_through else None)
                self._add(Text(text, "refusal" if self._passes_through else None))
            else:
                self._text.append(text)
        if delta.tool_calls or delta.function_call:
            for call in delta.tool_calls or [ToolCallDelta(function=delta.function_call)]:
                self._add_call(call, is_whole=choice.delta is None, is_legacy=not delta.tool_calls)

    def _add_thought(self, text: str, delta: Delta) -> None:
        native = None
        if self._passes_through:  # the client reads it in the field where this back end puts it
            native = [name for name in _REASONING_FIELDS if getattr(delta, name)]
            if not native and not isinstance(delta.content, list):
                native = ["reasoning"]
        last = self._events[-1] if self._events and not self._text else None
        if isinstance(last, Thinking):
            last.text += text
        else:
            self._add(Thinking(text, native))

    def _add_call(self, call: ToolCallDelta, *, is_whole: bool, is_legacy: bool) -> None:
        checkpoint()
        fragment = CallFragment(call.index, call.id, is_whole=is_whole)
        if call.function:
            fragment.name, fragment.arguments = call.function.name or "", call.function.argument_text()
        elif call.custom:
            fragment.name, fragment.arguments = call.custom.name or "", call.custom.input or ""
            fragment.is_json = False
        if not self._passes_through:
            fragment.state = (
                call.extra_content if self._profile.reasoning_back == "thought_signature" else None
            )
        elif is_legacy:
            fragment.native = "function_call"
        elif call.extra_content:
            fragment.native = {"extra_content": call.extra_content}
        self._add(fragment)

    def _check_end(self, choice: ChunkChoice) -> None:
        if choice.error:
            raise BackendErrorResponse(jsontext.encode({"error": choice.error}))
        if self._framing.is_whole:
            if choice.message:
                choice.delta = None  # some send an empty one as well
            elif not choice.delta:
                raise _failure("Its reply has no message.")
        if choice.finish_reason:
            self._finish_choice(choice.finish_reason.lower()[:80], choice.stop_reason or choice.matched_stop)
        elif choice.delta and (choice.delta.tool_calls or any(choice.delta.read())):
            self._finished.discard(self._choice)  # it was not the end after all

    def _finish_choice(self, reason: str, matched: object) -> None:
        if _FAILED.search(reason):
            raise _failure(f"It gave up on its answer ({reason}).")
        self._finished.add(self._choice)
        if _CUT_OFF.search(reason):
            self._ends[self._choice] = End("max_tokens")
        elif _REFUSED.search(reason):
            self._ends[self._choice] = End("refusal")
        elif isinstance(matched, str) and matched in self._stop_sequences:
            self._ends[self._choice] = End("stop_sequence", matched)
        elif reason in ("tool_calls", "tool_call", "function_call", "tool_use"):
            self._ends[self._choice] = End("tool_use")

    def _add_details(self, fragments: list[Json]) -> None:
        """A stream sends each readable detail in pieces, and it must go back whole."""
        if self._profile.reasoning_back != "reasoning_details":
            return
        self._details_size += len(jsontext.encode(fragments))
        for fragment in fragments:
            field = _DETAIL_TEXTS.get(str(fragment.get("type")))
            last = self._details[-1] if self._details else {}
            same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
            if field and same and not last.get("signature"):
                whole = f"{last.get(field) or ''}{fragment.get(field) or ''}"
                last |= {key: value for key, value in fragment.items() if value} | {field: whole}
            else:
                self._details.append(fragment)

    def _sign(self) -> None:
        if self._details:
            self._add(Signature(signature.sign(signature.OpaqueState(self._profile.kind, self._details))))
            self._details, self._details_size = [], 0

    def _select(self, choice: int) -> None:
        if choice != self._choice:
            self._choice = choice
            self._add(Choice(choice))


def _failure(message: str) -> BackendErrorResponse:
    """As if the back end had said so, which gets it asked again."""
    return BackendErrorResponse(jsontext.encode({"error": message}))
