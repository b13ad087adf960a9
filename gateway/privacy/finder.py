"""Find the identifiers in the texts of one request, remembering those already seen."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gateway.privacy import folding, placeholders, private_keys
from gateway.privacy.engine import compile_latin1
from gateway.privacy.rule import Rule
from gateway.privacy.rulebook import Rulebook

# Long text is read in windows, so that no call holds the GIL for long. The overlap fits any private key.
WINDOW = 256 * 1024
_OVERLAP = 16 * 1024

_LINE = re.compile(r"[^\n]+")
_HIDING_ESCAPE = re.compile(rb"\\[u/]")
_TAG = re.compile(placeholders.TAG)
LOOKALIKE = ""  # in place of a kind: text that could be taken for a placeholder's tag


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    counted: bool = True  # False for the further lines of one identifier


class Finder:
    """What was found once is found again without its label: the model may have repeated it anywhere."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._key_samples: set[bytes] = set()
        self._labels_met: set[str] = set()
        self.found_by_context = 0

    def find(self, text: str) -> Iterator[Finding]:
        """Yield findings in order. They do not overlap, and none holds a line break."""
        covered = 0
        for start in range(0, len(text), WINDOW):
            offset, end = start and start - _OVERLAP, start + WINDOW
            window = text[offset : end + _OVERLAP]
            signs = self._rulebook.signs_in(_utf8(window))
            if not signs and not self._key_samples:
                continue
            has_tags = placeholders.TAG in signs
            for first, last, kind, counted in sorted(self._read(window, signs), key=_longest_first):
                first, last = max(first + offset, covered), last + offset
                if first < end and last > max(start, covered):
                    if has_tags:
                        yield from _lookalikes(text, max(covered, offset), first)
                    yield Finding(first, last, kind, counted)
                    covered = last
            if has_tags:
                for lookalike in _lookalikes(text, max(covered, offset), end):
                    yield lookalike
                    covered = lookalike.end

    def can_skip_json(self, text: bytes) -> bool:
        """Whether JSON text is known to hold nothing, without the cost of unescaping it."""
        # Other escapes stand for characters that no built-in rule looks for.
        if self._rulebook.custom or self._key_samples or len(text) > WINDOW or _HIDING_ESCAPE.search(text):
            return False
        return not self._rulebook.signs_in(text)

    def _read(self, text: str, signs: Collection[str]) -> Iterator[Finding]:
        for kind, regexp in self._rulebook.custom.items():
            if regexp.pattern in signs:
                # Such a pattern cannot be run over half a surrogate pair; "?" keeps the offsets.
                for match in regexp.finditer(text.encode(errors="replace").decode()):
                    for number, line in enumerate(_LINE.finditer(text, *match.span())):
                        yield Finding(*line.span(), kind, number == 0)

        if folding.WIDE in signs:
            text = folding.narrow(text)
            signs = self._rulebook.signs_in(_utf8(text))
        rules = [
            rule for rule in self._rulebook.rules if rule.pattern in signs and self._may_apply(rule, signs)
        ]
        if not (rules or private_keys.HEADER in signs or self._key_samples):
            return
        text = folding.blank_escapes(text)
        view = text.encode("latin-1", "replace")
        yield from self._private_keys(view, signs)
        for rule in rules:
            yield from self._apply(rule, text, view)

    def _may_apply(self, rule: Rule, signs: Collection[str]) -> bool:
        return not rule.labels or rule.labels in signs or rule.labels in self._labels_met

    def _apply(self, rule: Rule, text: str, view: bytes) -> Iterator[Finding]:
        regexp, seen = compile_latin1(rule.pattern), self._seen[rule.kind]
        group, position = regexp.groups, 0
        while match := regexp.search(view, position):
            start, end = match.span(group)
            # A number may start inside a candidate that fails. Other candidates have no bound on their
            # length, and looking inside them would take quadratic time.
            position = max(start, position + 1) if group else end
            for length in rule.lengths(text[start:end]):
                essence = rule.essence(text[start : start + length])
                if essence not in seen:
                    if not rule.accepts(text, start, start + length):
                        continue
                    seen.add(essence)
                    if rule.labels:
                        self._labels_met.add(rule.labels)
                        self.found_by_context += 1
                position = start + length
                yield Finding(start, position, rule.kind)
                break

    def _private_keys(self, view: bytes, signs: Collection[str]) -> Iterator[Finding]:
        if private_keys.HEADER in signs:
            before = len(self._key_samples)
            for start, end, is_first in private_keys.find_lines(view):
                if end - start >= private_keys.SAMPLE:
                    self._key_samples.add(view[start : start + private_keys.SAMPLE])
                yield Finding(start, end, "private_key", is_first)
            self.found_by_context += len(self._key_samples) - before
        if self._key_samples:
            for start, end in private_keys.find_repeats(view, self._key_samples):
                yield Finding(start, end, "private_key")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _longest_first(finding: Finding) -> tuple[int, int]:
    return finding.start, -finding.end


def _lookalikes(text: str, start: int, end: int) -> Iterator[Finding]:
    for tag in _TAG.finditer(text, start, end):
        yield Finding(tag.start() + 1, tag.end(), LOOKALIKE)
