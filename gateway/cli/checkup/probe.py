"""Asks one model on one back end small questions, translated and read as a client's would be."""

import dataclasses
import functools
import time
from dataclasses import dataclass
from typing import Any

from gateway import jsontext
from gateway.backends import complaints
from gateway.backends.call import Unreachable, fetch
from gateway.backends.diagnosis import diagnose
from gateway.backends.endpoint import Site
from gateway.backends.routing import Target
from gateway.cli.checkup.finding import Finding, failed
from gateway.errors import BackendComplaint, BackendSilent, GatewayError
from gateway.translate.estimate import count_prompt
from gateway.translate.framing import Framing
from gateway.translate.messages.blocks import Message
from gateway.translate.messages.plan import MessagesPlan
from gateway.translate.messages.request import MessagesRequest
from gateway.translate.reader import Usage
from gateway.translate.terms import AskAgain, ReplyTerms, Terms

_MOST_TRIES = 6
_LONGEST_QUOTE = 300
_FIXES_OF_ANY_CHECK = {
    429: "Try again later, or raise the account's limits at the back end.",
    504: "If the back end is busy or still loading the model, try again, or give a longer --timeout.",
}


@dataclass(frozen=True, slots=True)
class Answer:
    blocks: dict[str, dict[str, Any]]  # by their type
    stop_reason: str
    usage: Usage
    streamed: bool
    refused: frozenset[str]  # what the request had to do without


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str  # with no secret in it
    status: int | None = None
    is_about_key: bool = False

    @classmethod
    def of(cls, error: BackendComplaint | GatewayError, site: Site) -> "Failure":
        if isinstance(error, Unreachable):
            return cls(f"Cannot connect: {_quoted(error.cause, site)}.")
        if isinstance(error, GatewayError):
            return cls(error.message, error.status if isinstance(error, BackendSilent) else None)
        said = _quoted(complaints.read(error.body).message, site)
        about_key = error.status in (401, 402, 403) or (error.status == 400 and "api key" in said.lower())
        what = f"HTTP {error.status}" if error.status else "An error inside the answer"
        return cls(f"{what}: {said}" if said else f"{what}.", error.status, about_key)

    def finding(self, check: str, fix: str) -> Finding:
        """`fix` is for a failure that has to do with what was asked."""
        return failed(check, self.reason, _FIXES_OF_ANY_CHECK.get(self.status or 0, fix))


class Probe:
    def __init__(self, target: Target, timeout: float) -> None:
        self.target, self.site = target, target.endpoint.site
        self._timeout = timeout

    @functools.cached_property
    def greeting(self) -> Answer | Failure:
        """Tells whether the key works, and whether the model does."""
        return self.ask("Say hello.", max_tokens=16)

    def ask(self, prompt: str, *, max_tokens: int, think: bool = False, **fields: Any) -> Answer | Failure:
        """Like the relay, it asks again without what the back end says that it does not support."""
        thinking = {"type": "adaptive" if think else "disabled"}
        request = MessagesRequest([Message(prompt, "user")], thinking=thinking, **fields)
        terms = Terms(self.site.backend, self.target.name, max_tokens=max_tokens)
        failure = Failure("The back end's answer cannot be used.")
        for _ in range(_MOST_TRIES):
            plan = request.plan(terms)
            try:
                return self._send(request, plan)
            except AskAgain as again:
                without = again.without
            except GatewayError as error:
                return Failure.of(error, self.site)
            except BackendComplaint as complaint:
                failure, size = Failure.of(complaint, self.site), functools.partial(count_prompt, plan.body)
                diagnosis = diagnose(complaint, self.target, plan.body, size, forces_tool=plan.forces_tool)
                if diagnosis.max_tokens:
                    terms.max_tokens = diagnosis.max_tokens
                    continue
                without = diagnosis.without.what if diagnosis.without else ""
            if not without or without in terms.refused:
                break
            terms.refused = [*terms.refused, without]
        return failure

    def _send(self, request: MessagesRequest, plan: MessagesPlan) -> Answer:
        deadline = time.monotonic() + self._timeout
        body = fetch(self.target.endpoint, self.site.chat_url, jsontext.encode(plan.body), self._timeout)
        if time.monotonic() >= deadline:  # fetch gave what there was
            raise BackendSilent("The back end did not finish its answer in time.")
        reply = ReplyTerms("doctor", self.target.model.id, functools.partial(count_prompt, plan.body))
        reader = dataclasses.replace(request, stream=False).reader(plan, reply)  # folds a stream up
        reader.feed(body)
        message = jsontext.decode(reader.finish(), jsontext.ANY)
        framing = Framing()
        framing.feed(body)
        blocks = {block["type"]: block for block in message["content"]}
        refused = frozenset(plan.terms.refused)
        return Answer(blocks, message["stop_reason"], reader.usage, not framing.is_whole, refused)


def _quoted(words: str, site: Site) -> str:
    line = " ".join(complaints.scrubbed(words, site.secrets).split())
    return "".join(filter(str.isprintable, line))[:_LONGEST_QUOTE]
