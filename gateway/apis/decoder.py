"""What the decoders of all APIs share: the framing, and the events that wait to be taken."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from operator import length_hint
from typing import TypeVar

from msgspec import Raw, json

from gateway import jsontext
from gateway.apis.sse import Framing
from gateway.apis.text_events import TextEvents
from gateway.conversation.events import Event, Text, Thinking
from gateway.conversation.usage import Usage
from gateway.errors import BackendFailed

T = TypeVar("T")

NOT_AN_ANSWER = "The back end sent something that is not an answer in its API."
_BURST = 2048  # bytes; about a dozen events

# Gives the text of each payload, and raises ValueError at the first that brings anything else.
ReadTexts = Callable[[Iterator[bytes]], Iterator[str]]


class Decoder(ABC):
    """Reads one answer, streamed or whole. After it has raised, `take` still gives what came before."""

    def __init__(self, text_events: TextEvents | None = None) -> None:
        self._text_events = text_events
        self.is_done = False  # the rest of the body is of no use
        self._framing = Framing()
        self._events: list[Event] = []
        self._text: list[str] = []  # what one read brings leaves as one event
        self._text_type: type[Text | Thinking] = Text
        self._read_texts: ReadTexts | None = None  # set while more text is likely

    @property
    def is_whole(self) -> bool:
        """Whether the answer came in one piece and not as a stream."""
        return bool(self._framing.is_whole)

    @property
    @abstractmethod
    def is_finished(self) -> bool:
        """Whether the model has stopped, though the usage may be still to come."""

    @property
    def buffered(self) -> int:
        """The bytes that it holds."""
        return self._framing.buffered

    @property
    @abstractmethod
    def usage(self) -> Usage:
        """As the back end has reported it so far, with 0 for what it has not."""

    def feed(self, data: bytes) -> None:
        if len(data) > _BURST and self._text_events:
            data = self._text_events.merged(data)
        self._read(self._framing.feed(data))

    def finish(self, *, was_cut: bool) -> None:
        """The body has ended. Adds an End for each choice, or raises if the answer is not whole."""
        if not self.is_done and not was_cut:
            self._read(self._framing.end())
        if not self._has_reached_its_end():
            raise BackendFailed("The back end's answer broke off before its end.")
        self._end_answer()

    def take(self) -> list[Event]:
        self._end_text()
        events, self._events = self._events, []
        return events

    def _read(self, payloads: list[bytes]) -> None:
        rest = iter(payloads)
        while not self.is_done:
            try:
                if self._read_texts:
                    self._text += self._read_texts(rest)
                payload = next(rest, None)
            except (ValueError, RecursionError):
                payload = payloads[-length_hint(rest) - 1]
            if payload is None:
                return
            self._read_payload(payload.strip())

    @abstractmethod
    def _read_payload(self, payload: bytes) -> None: ...

    def _has_reached_its_end(self) -> bool:
        return self.is_finished

    @abstractmethod
    def _end_answer(self) -> None: ...

    def _add(self, event: Event) -> None:
        self._end_text()
        self._events.append(event)

    def _end_text(self) -> None:
        if self._text:
            if text := "".join(self._text):
                self._events.append(self._text_type(text))
            self._text.clear()


def decode_answer(payload: bytes | Raw, decoder: json.Decoder[T]) -> T:
    try:
        return jsontext.decode(payload, decoder)
    except jsontext.BadJson:
        raise BackendFailed(NOT_AN_ANSWER) from None
