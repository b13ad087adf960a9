"""Filters on an answer's text. Each gives the same result however the text is cut into pieces."""

import bisect
from collections.abc import Sequence

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Parts a leading <think>…</think> from the answer."""

    def __init__(self) -> None:
        self._state = "start"  # then "inside" and "after", or straight to "answer"
        self._space: list[str] = []
        self._held = ""

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer text that are now certain."""
        if self._state == "answer":
            return "", text
        if self._state == "start" and not self._held:
            visible = text.lstrip()
            self._space.append(text[: len(text) - len(visible)])
            text = visible
        text, self._held, thought = self._held + text, "", ""
        if self._state == "start":
            if not text.startswith(_OPEN):
                self._held = text
                if _OPEN.startswith(text):
                    return "", ""
                return self.flush()
            self._state, text = "inside", text.removeprefix(_OPEN)
        if self._state == "inside":
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                at = thought.rfind("<", -len(_CLOSE))
                if at >= 0 and _CLOSE.startswith(thought[at:]):
                    thought, self._held = thought[:at], thought[at:]
                return thought, ""
            self._state = "after"
        if text := text.lstrip():
            self._state = "answer"
        return thought, text

    def flush(self) -> tuple[str, str]:
        state, held = self._state, self._held
        self._state, self._held = "answer", ""
        return ("", "".join(self._space) + held) if state == "start" else (held, "")


class Stops:
    """Ends the text at the stop sequence that is complete first."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self.matched: str | None = None
        self._sequences = sorted(sequences)
        self._initials = {sequence[0] for sequence in sequences}
        self._by_final: dict[str, list[str]] = {}
        for sequence in sequences:
            self._by_final.setdefault(sequence[-1], []).append(sequence)
        self._longest = max(map(len, sequences))
        self._held = ""

    def feed(self, text: str) -> str:
        if self.matched:
            return ""
        if not self._held and self._initials.isdisjoint(text):
            return text
        possible = [each for final in self._by_final.keys() & text for each in self._by_final[final]]
        text, self._held = self._held + text, ""
        if found := [(at + len(each), at, each) for each in possible if (at := text.find(each)) >= 0]:
            _, at, self.matched = min(found)
            return text[:at]
        for at in range(max(len(text) - self._longest + 1, 0), len(text)):
            if text[at] in self._initials and self._begins_one(text[at:]):
                self._held = text[at:]
                return text[:at]
        return text

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _begins_one(self, text: str) -> bool:
        at = bisect.bisect(self._sequences, text)
        return at < len(self._sequences) and self._sequences[at].startswith(text)


class Echo:
    """Drops a prefill that the back end repeats before continuing it."""

    def __init__(self, prefill: str) -> None:
        self._prefill, self._seen = prefill, 0

    def feed(self, text: str) -> str:
        if not self._prefill:
            return text
        expected = self._prefill[self._seen : self._seen + len(text)]
        if not text.startswith(expected):
            return self.flush() + text
        self._seen += len(expected)
        if self._seen == len(self._prefill):
            self._prefill = ""
        return text[len(expected) :]

    def flush(self) -> str:
        held, self._prefill = self._prefill[: self._seen], ""
        return held
