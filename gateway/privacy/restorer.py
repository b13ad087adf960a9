"""Put values back into a reply that arrives in pieces."""

from gateway.privacy.json_strings import escape
from gateway.privacy.placeholders import Placeholders


class Restorer:
    """For one text, or for the JSON text of one call's arguments."""

    def __init__(self, placeholders: Placeholders, *, json: bool) -> None:
        self._placeholders = placeholders
        self._initials, self._letters = placeholders.initials, placeholders.letters
        self._json = json
        self._held = ""

    def feed(self, text: str) -> str:
        """Return what is ready to leave; only the possible start of a placeholder is held back."""
        if self._held:
            text, self._held = self._held + text, ""
        if "_" not in text and "9" not in text:  # it can hold no more than the first letters of a placeholder
            if text[-1:] not in self._letters:
                return text
            return self._hold(text, 0)
        ready: list[str] = []
        position = 0
        for start, end, value in self._placeholders.find(text):
            ready += text[position:start], escape(value) if self._json else value
            position = end
        return "".join(ready) + self._hold(text, position)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _hold(self, text: str, position: int) -> str:
        """Keep the end of the text if it could become a placeholder, and return the rest from `position`."""
        for start in range(max(position, len(text) - self._placeholders.longest), len(text)):
            if text[start] in self._initials and self._placeholders.any_starts_with(text[start:]):
                self._held = text[start:]
                return text[position:start]
        return text[position:]
