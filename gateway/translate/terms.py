"""What goes into a translation besides the request, and what comes out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from gateway import jsontext
from gateway.config import Backend
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.translate.reader import Reader

Json = dict[str, Any]


@dataclass(slots=True)
class Terms:
    """The back end and model that one attempt goes to."""

    backend: Backend
    model: str
    vision: bool = True
    max_tokens: int | None = None
    # Body fields (`top_p`), fields with one value (`reasoning_effort=none`) or features (`images`).
    refused: Collection[str] = ()
    pdf_texts: Mapping[str, str | ValueError] = field(default_factory=dict)  # by the PDF's base64


@dataclass(slots=True)
class Plan:
    """What to send."""

    terms: Terms
    body: Json = field(default_factory=dict)
    path: str = ""  # from the back end's root, if not the usual one
    left_out: set[str] = field(default_factory=set)
    unread_pdfs: list[str] = field(default_factory=list)  # to be read, before planning again
    forces_tool: bool = False

    def complete(self, *, stream: bool) -> None:
        """Add what every body has, and take out what this back end has refused."""
        terms, body = self.terms, self.body
        profile = terms.backend.profile
        body["model"] = terms.model
        if stream:
            body["stream"] = True
            if profile.stream_options:
                body["stream_options"] = {"include_usage": True}
        if "top_k" in body and not profile.top_k:
            self._leave_out("top_k")
        for refusal in terms.refused:
            name, _, value = refusal.partition("=")
            if name in body and value in ("", jsontext.spelling(body[name])):
                self._leave_out(name)
        if terms.max_tokens:  # never left out: credit depends on it
            usual = profile.max_tokens_field
            other = "max_tokens" if usual != "max_tokens" else "max_completion_tokens"
            body[other if usual in terms.refused else usual] = terms.max_tokens
        for name, extra in terms.backend.body.items():
            ours = body.setdefault(name, extra)
            if isinstance(extra, dict) and isinstance(ours, dict):
                body[name] = extra | ours

    def _leave_out(self, name: str) -> None:
        del self.body[name]
        self.left_out.add(name)


class AskAgain(Exception):
    """The answer will not do, but one that is asked for without this feature may."""

    def __init__(self, without: str, *, in_general: bool = False) -> None:
        self.without = without
        self.in_general = in_general  # true of the model, not just of this request


@dataclass(frozen=True, slots=True)
class OwnAnswer:
    reply: bytes
    left_out: Collection[str]


class Filter(Protocol):
    """Changes streamed text, holding some back if it must."""

    def feed(self, text: str) -> str: ...
    def flush(self) -> str: ...


class Unchanged:
    def feed(self, text: str) -> str:
        return text

    def flush(self) -> str:
        return ""


@dataclass(slots=True)
class ReplyTerms:
    generation_id: str
    model: str  # as the client named it
    prompt_tokens: Callable[[], int]  # an estimate, made only if it is needed
    unmask: Callable[[bool], Filter] | None = None

    def restorer(self, *, json: bool) -> Filter:
        """Puts masked identifiers back into one stretch of plain or JSON text."""
        return self.unmask(json) if self.unmask else Unchanged()


class Request(Protocol):
    """A client's request in either dialect."""

    dialect: str
    ping: bytes
    model: str | None
    stream: bool
    max_tokens: int | None
    choices: int

    def conversation(self) -> tuple[bytes, bool]:
        """What all turns of this conversation share, and whether this is its first."""

    def plan(self, terms: Terms) -> Plan: ...

    def reader(self, plan: Any, reply: ReplyTerms) -> "Reader": ...

    def own_answer(self, generation_id: str, model: str) -> OwnAnswer | None:
        """The reply, where no model should be asked."""

    def opening(self, generation_id: str, model: str) -> bytes:
        """What a stream starts with."""

    def error_event(self, error: GatewayError, generation_id: str) -> bytes: ...
