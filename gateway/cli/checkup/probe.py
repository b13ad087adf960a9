"""Asks one model on one back end small questions, by the same loop as a client's request."""

import functools
import time
from dataclasses import dataclass
from typing import Any

from gateway.apis import APIS
from gateway.apis.refusals import error_body
from gateway.cli.checkup.finding import Finding, failed
from gateway.concurrency.fairness import FairScheduler
from gateway.conversation.blocks import Message
from gateway.conversation.events import End, Text, Thinking, ToolCall
from gateway.conversation.request import Request
from gateway.conversation.usage import Usage
from gateway.errors import BackendErrorResponse, BackendSilent, GatewayError, Unreachable
from gateway.jsontext import LARGEST_BODY
from gateway.relay.connection import ClientConnection
from gateway.relay.intake import Resources
from gateway.relay.memory import COPIES, MemoryBudget
from gateway.relay.prompt import PromptBuilder
from gateway.relay.reply import Reply, run_silently
from gateway.relay.turn import Turn
from gateway.routing.quirks import Quirks
from gateway.routing.router import Target
from gateway.routing.upstream import Upstream

_LONGEST_QUOTE = 300
_FIXES_OF_ANY_CHECK = {
    429: "Try again later, or raise the account's limits at the back end.",
    504: "If the back end is busy or still loading the model, try again, or give a longer --timeout.",
}


@dataclass(frozen=True, slots=True)
class ProbeAnswer:
    has_text: bool
    has_thinking: bool
    call: ToolCall | None
    stop_reason: str
    usage: Usage
    streamed: bool
    refused: frozenset[str]  # what the request had to do without


@dataclass(frozen=True, slots=True)
class ProbeFailure:
    reason: str  # with no secret in it
    status: int | None = None
    is_about_key: bool = False

    @classmethod
    def of(cls, error: BackendErrorResponse | GatewayError, upstream: Upstream) -> "ProbeFailure":
        if isinstance(error, Unreachable):
            return cls(f"Cannot connect: {_quoted(error.cause, upstream)}.")
        if isinstance(error, GatewayError):
            return cls(error.message, error.status if isinstance(error, BackendSilent) else None)
        said = _quoted(error_body.read(error.body).message, upstream)
        about_key = error.status in (401, 402, 403) or (error.status == 400 and "api key" in said.lower())
        what = f"HTTP {error.status}" if error.status else "An error inside the answer"
        return cls(f"{what}: {said}" if said else f"{what}.", error.status, about_key)

    def finding(self, check: str, fix: str) -> Finding:
        """`fix` is for a failure that has to do with what was asked."""
        return failed(check, self.reason, _FIXES_OF_ANY_CHECK.get(self.status or 0, fix))


class Probe:
    def __init__(self, target: Target, prompts: PromptBuilder, timeout: float) -> None:
        self.target, self.upstream = target, target.endpoint.upstream
        self._prompts, self._timeout = prompts, timeout

    @functools.cached_property
    def greeting(self) -> ProbeAnswer | ProbeFailure:
        """Tells whether the key works, and whether the model does."""
        return self.ask("Say hello.", max_tokens=16)

    def ask(
        self, prompt: str, *, max_tokens: int, think: bool = False, **fields: Any
    ) -> ProbeAnswer | ProbeFailure:
        thinking = {"type": "adaptive" if think else "disabled"}
        request = Request(
            "messages", [Message(prompt, "user")], max_tokens=max_tokens, thinking=thinking, **fields
        )
        connection = ClientConnection(None, deadline=time.monotonic() + self._timeout)
        resources = Resources("doctor", connection, MemoryBudget(COPIES * LARGEST_BODY), FairScheduler())
        reply = Reply(APIS[request.api].inbound.writer(request, "doctor", ""), connection, is_stream=False)
        turn = Turn(request, reply, resources, self._prompts, Quirks(), admit=lambda prompt: None)
        try:
            events = run_silently(turn.run([self.target]))
        except GatewayError as error:
            return ProbeFailure.of(turn.refusal or error, self.upstream)
        attempt, end = turn.attempt, events[-1]
        assert attempt and attempt.usage and isinstance(end, End)
        return ProbeAnswer(
            any(isinstance(event, Text) for event in events),
            any(isinstance(event, Thinking) for event in events),
            next((event for event in events if isinstance(event, ToolCall)), None),
            end.reason,
            attempt.usage,
            not attempt.answer.decoder.is_whole,
            frozenset(attempt.prompt.sent.options.unsupported) - Quirks().unsupported(self.target, "doctor"),
        )


def _quoted(words: str, upstream: Upstream) -> str:
    line = " ".join(error_body.scrubbed(words, upstream.secrets).split())
    return "".join(filter(str.isprintable, line))[:_LONGEST_QUOTE]
