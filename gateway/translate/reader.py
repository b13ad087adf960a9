"""What reading an answer means in either dialect: its chunks, its end and its usage.

A whole reply is a stream of one chunk.
"""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from gateway import jsontext
from gateway.errors import BackendComplaint, BackendFailed, PromptTooLong
from gateway.translate.chunks import Choice, Counts, read_chunk
from gateway.translate.estimate import estimate_text, media_tokens
from gateway.translate.framing import DONE, Framing
from gateway.translate.terms import Plan, ReplyTerms

_FAILED_FINISH = re.compile(r"error|abort|cancel|fail|time_?out|insufficient|malformed|unexpected")
_PIECES_KEPT = 256
_SURELY_TRUNCATED = 0.5  # of the estimate, which is within 15%
_SMALLEST_WINDOW = 2048


class Usage(NamedTuple):
    input_tokens: int  # less the cached ones
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int  # among those
    estimated: bool


class Reader(ABC):
    def __init__(self, plan: Plan, reply: ReplyTerms, choices: int = 1) -> None:
        self.produced = False  # whether the model has generated anything
        self.done = False  # whether the rest of the body is of no use
        self._choices = choices
        self._finished: set[int] = set()
        self._profile, self._body, self._reply = plan.terms.backend.profile, plan.body, reply
        self._framing = Framing()
        self._counts = Counts()
        self._usage: Usage | None = None
        self._generated: list[str] = []
        self._generated_tokens = 0

    @property
    def is_finished(self) -> bool:
        """Whether every choice has had its finish reason."""
        return len(self._finished) >= self._choices

    def feed(self, data: bytes) -> bool:
        """Read more of the body; whether that completed a chunk."""
        chunks = self._framing.feed(data)
        self._read(chunks)
        return any(chunks)

    def finish(self, *, cut: bool = False) -> bytes:
        """The body has ended, or was `cut`: the rest of the reply, or an error if the answer is not whole."""
        if not self.done and not cut:
            self._read(self._framing.end())
            self.done = self.done or bool(self._framing.is_whole)
        if not self.done and not self.is_finished:
            raise BackendFailed("The back end's answer broke off before its end.")
        if self._profile.truncates_silently and self._counts.prompt_tokens:
            read = self.usage.input_tokens + self.usage.cached_tokens
            sent = self._reply.prompt_tokens() - media_tokens(self._body)
            if sent > _SMALLEST_WINDOW and read < sent * _SURELY_TRUNCATED:
                raise PromptTooLong(sent, read, estimated=True)
        return self._conclude()

    @property
    def usage(self) -> Usage:
        """To be read once the answer has ended, well or not."""
        self._usage = self._usage or self._counted()
        return self._usage

    @abstractmethod
    def take(self) -> bytes:
        """What can go to the client now."""

    @abstractmethod
    def _on_choices(self, choices: list[Choice], payload: bytes) -> None: ...

    @abstractmethod
    def _conclude(self) -> bytes: ...

    def _counted(self) -> Usage:
        prompt, cached, output, reasoning = self._counts.read(self._profile.reasoning_counted_apart)
        estimated = not prompt or (self.produced and not output)
        if self.produced and not output:
            output = max(self._generated_tokens + estimate_text("".join(self._generated)), 1)
        return Usage((prompt or self._reply.prompt_tokens()) - cached, cached, output, reasoning, estimated)

    def _count_generated(self, text: str) -> None:
        if not text:
            return
        self.produced = True
        self._generated.append(text)
        if len(self._generated) > _PIECES_KEPT:
            self._generated_tokens += estimate_text("".join(self._generated))
            self._generated.clear()

    def _read(self, payloads: list[bytes]) -> None:
        is_whole = self._framing.is_whole
        for payload in filter(None, map(bytes.strip, payloads)):
            if payload == DONE:
                self.done = True
                return
            chunk = read_chunk(payload)
            if chunk.usage and chunk.usage.prompt_tokens is not None:
                self._counts = chunk.usage
            if choices := chunk.choices:
                for choice in choices:
                    if choice.finish_reason or choice.error or is_whole or self._finished:
                        self._check_end(choice)
                self._on_choices(choices, payload)
            elif is_whole:
                raise BackendFailed("The back end's reply has no choices.")
            if self.done:
                return

    def _check_end(self, choice: Choice) -> None:
        if choice.error:
            raise BackendComplaint(jsontext.encode({"error": choice.error}))
        if self._framing.is_whole:
            if choice.message:
                choice.delta = None  # some send an empty one as well
            elif not choice.delta:
                raise BackendFailed("The back end's reply has no message.")
        if choice.finish_reason:
            reason = choice.finish_reason = choice.finish_reason.lower()[:80]
            if _FAILED_FINISH.search(reason):
                raise BackendFailed(f"The back end gave up on its answer: {reason}")
            self._finished.add(choice.index or 0)
        elif choice.delta and (choice.delta.tool_calls or any(choice.delta.read())):
            self._finished.discard(choice.index or 0)  # it was not the end after all
