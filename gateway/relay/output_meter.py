"""Counts what a model generates, and cuts an answer that runs far past its cap."""

from gateway import jsontext
from gateway.conversation.events import Annotation, BlockStart, CallFragment, Event, Signature, Text, Thinking
from gateway.conversation.text_tokens import estimate_text

_ESTIMATED_EVERY = 1024  # characters; each estimate has a fixed cost
_EVENT_SIZE = 64  # bytes


def runaway_limit(cap: int) -> int:
    """Past this many tokens, it is no error of the estimate."""
    return 2 * cap + 1000


class OutputMeter:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.has_run_away = False
        self.characters = 0  # of content: text, thinking, calls and other blocks
        self.size = 0  # of all events, in bytes
        self.held_size = 0  # of the calls among them, which wait for the answer's end
        self.shown_thinking = 0  # characters
        self._counted_tokens = self._hidden_tokens = 0
        self._uncounted = self._last_arguments = ""

    @property
    def tokens(self) -> int:
        self._count()
        return self._counted_tokens + self._hidden_tokens

    def feed(self, events: list[Event]) -> list[Event]:
        """The events up to the limit."""
        if self.has_run_away:
            return []
        for at, event in enumerate(events):
            content = event.text if type(event) is Text else self._content(event)
            self.size += (length := len(content)) + _EVENT_SIZE
            self.characters += length
            self._uncounted += content
            if len(self._uncounted) >= _ESTIMATED_EVERY:
                before = self._counted_tokens
                self._count()
                if self._counted_tokens > self.limit:
                    return events[:at] + self._cut(
                        event, (self.limit - before) / (self._counted_tokens - before)
                    )
        return events

    def _content(self, event: Event) -> str:
        if isinstance(event, Thinking):
            self.shown_thinking += len(event.text)
            return event.text
        if isinstance(event, CallFragment):
            carried = event.id, event.state, event.native
            opaque = len(jsontext.encode(carried)) if any(carried) else 0
            self.size += opaque
            self.held_size += len(event.name) + len(event.arguments) + opaque + _EVENT_SIZE
            last, self._last_arguments = self._last_arguments, event.arguments
            if len(event.arguments) > len(last) and last.startswith("{") and event.arguments.startswith(last):
                self.size += len(last)  # resent by the server, not written again by the model
                return event.arguments[len(last) :]
            return event.name + event.arguments
        if isinstance(event, BlockStart):
            self.size += len(jsontext.encode([event.block, event.native]))
            return "" if event.block["type"] in ("text", "thinking") else " "
        if isinstance(event, Signature):
            self.size += len(event.value)
            self._hidden_tokens += event.hidden_tokens
            return " "
        if isinstance(event, Annotation):
            self.size += event.size
        return ""

    def _count(self) -> None:
        self._counted_tokens += estimate_text(self._uncounted)
        self._uncounted = ""

    def _cut(self, event: Event, share: float) -> list[Event]:
        """The share of the last event that is within the limit."""
        self.has_run_away, self._counted_tokens = True, self.limit
        if isinstance(event, Text | Thinking):
            event.text = event.text[: int(len(event.text) * share)]
            return [event] if event.text else []
        if isinstance(event, CallFragment):
            event.arguments = event.arguments[: int(len(event.arguments) * share)]
            return [event]
        return []
