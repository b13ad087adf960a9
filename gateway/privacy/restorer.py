"""Put values back into a reply that arrives in pieces."""

from gateway.privacy.json_strings import escape
from gateway.privacy.placeholders import Placeholders


class Restorer:
    """For one text, or for the JSON text of one call's arguments."""

    def __init__(self, placeholders: Placeholders, *, json: bool) -> None:
        self._placeholders = placeholders
        self._initials = placeholders.initials
        self._json = json
        self._held = ""

    def feed(self, text: str) -> str:
        """Return what is ready to leave; only the possible start of a placeholder is held back."""
        if not self._held and not self._placeholders.may_be_in(text):
            return text
        text = self._held + text
        ready: list[str] = []
        position = 0
        for start, end, value in self._placeholders.find(text):
            ready += text[position:start], escape(value) if self._json else value
            position = end
        cut = self._start_of_unfinished(text, position)
        self._held = text[cut:]
        return "".join(ready) + text[position:cut]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _start_of_unfinished(self, text: str, position: int) -> int:
        for start in range(max(position, len(text) - self._placeholders.longest), len(text)):
            if text[start] in self._initials and self._placeholders.any_starts_with(text[start:]):
                return start
        return len(text)
