"""Values that were found by their place, and are then masked wherever they turn up."""

import re
from collections.abc import Container, Iterator

from gateway.concurrency.fairness import checkpoint

_FEW = 32
_WORD = re.compile(r"[A-Za-z0-9]{3,}")
_MOST_PLACINGS = 8
_ESCAPED = re.compile(r'["\\\x00-\x1f]')


class KnownValues:
    """The first few are searched for one by one. The rest are looked up by their longest word."""

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}
        self._few: dict[str, bytes] = {}  # each with its longest part that JSON leaves as it is
        self._placings: dict[str, tuple[tuple[int, int], ...]] = {}  # a word's offset, and its value's length

    def add(self, value: str, kind: str) -> None:
        self.kinds[value] = kind
        if len(self._few) < _FEW:
            self._few[value] = max(_ESCAPED.split(value), key=len).encode(errors="surrogatepass")
        elif word := max(reversed(_WORD.findall(value)), key=len, default=""):
            placings, placing = self._placings.get(word, ()), (value.find(word), len(value))
            if placing not in placings and len(placings) < _MOST_PLACINGS:
                self._placings[word] = (*placings, placing)

    def may_be_in(self, text: bytes) -> bool:
        """The text may be JSON."""
        return bool(self._placings) or any(part in text for part in self._few.values())

    def find(self, text: str, blanked: str, taken: Container[int]) -> Iterator[tuple[int, int, str]]:
        for start, value in self._occurrences(text, blanked):
            if start in taken:
                continue
            checkpoint()
            end = start + len(value)
            is_in_a_number = value[0].isdigit() and start and blanked[start - 1].isdigit()
            if self.kinds[value] == "secret" or not (is_in_a_number or text[end : end + 1].isdigit()):
                yield start, end, self.kinds[value]

    def _occurrences(self, text: str, blanked: str) -> Iterator[tuple[int, str]]:
        for value in self._few:
            checkpoint()
            start = text.find(value)
            while start >= 0:
                yield start, value
                start = text.find(value, start + len(value))
        if self._placings and not self._placings.keys().isdisjoint(_WORD.findall(blanked)):
            for number, word in enumerate(_WORD.finditer(blanked)):
                if not number % 512:
                    checkpoint()
                for offset, length in self._placings.get(word[0], ()):
                    start = word.start() - offset
                    if start >= 0 and (value := text[start : start + length]) in self.kinds:
                        yield start, value
