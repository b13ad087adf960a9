"""What a rule is."""

from abc import ABC, abstractmethod
from typing import Protocol

from gateway.conversation.events import BlockStart, End, Event, Text, ToolCall


class Rule(ABC):
    # The kinds of event that would now pass it unchanged. For one such event alone, it is not called.
    ignores: tuple[type, ...] = ()

    @abstractmethod
    def feed(self, events: list[Event]) -> list[Event]:
        """What can go on now. All that a rule holds back must go before an End, and nothing after it."""


class UnusableAnswer(Exception):
    """The answer will not do. One that is asked for `without` some feature may."""

    def __init__(
        self,
        message: str = "The back end's answer cannot be used.",
        *,
        without: str | None = None,
        in_general: bool = False,
        is_charged: bool = False,
    ) -> None:
        super().__init__(message)
        self.message, self.without = message, without
        self.in_general = in_general  # true of the model, and not just of this request
        self.is_charged = is_charged  # on the last try: the back end worked, and the request asked too much


class TextFilter(Protocol):
    """Gives the same result however the text is cut into pieces."""

    def feed(self, text: str) -> str: ...
    def flush(self) -> str: ...


class TextRule(Rule):
    """Applies a filter to the answer's text."""

    def __init__(self, filter: TextFilter) -> None:
        self._filter = filter
        self._native: object = None

    def feed(self, events: list[Event]) -> list[Event]:
        kept: list[Event] = []
        for event in events:
            if isinstance(event, Text):
                self._native = event.native
                if text := self._filter.feed(event.text):
                    kept.append(Text(text, event.native))
                continue
            if isinstance(event, BlockStart | ToolCall | End) and (text := self._filter.flush()):
                kept.append(Text(text, self._native))
            kept.append(event)
        return kept
