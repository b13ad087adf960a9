"""What the decoders of all APIs share: the framing, and the events that wait to be taken."""

from abc import ABC, abstractmethod

from gateway.apis.sse import Framing
from gateway.conversation.events import Event, Text, Thinking
from gateway.conversation.usage import Usage


class Decoder(ABC):
    """Reads one answer, streamed or whole. After it has raised, `take` still gives what came before."""

    def __init__(self) -> None:
        self.is_done = False  # the rest of the body is of no use
        self._framing = Framing()
        self._events: list[Event] = []
        self._text: list[str] = []  # what one read brings leaves as one event
        self._text_type: type[Text | Thinking] = Text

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
        self._read(self._framing.feed(data))

    def finish(self, *, was_cut: bool) -> None:
        """The body has ended. Adds an End for each choice, or raises if the answer is not whole."""
        if not self.is_done and not was_cut:
            self._read(self._framing.end())
        self._end_answer()

    def take(self) -> list[Event]:
        self._end_text()
        events, self._events = self._events, []
        return events

    @abstractmethod
    def _read(self, payloads: list[bytes]) -> None: ...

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
