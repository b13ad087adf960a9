"""Find the identifiers in the texts of one request, remembering those already seen."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from gateway.concurrency.fairness import checkpoint
from gateway.privacy import assignments, credentials, folding, placeholders, private_keys, tables
from gateway.privacy.known import KnownValues
from gateway.privacy.memo import Memo
from gateway.privacy.rule import MaskingRule, Span
from gateway.privacy.rulebook import Rulebook

# Long text is read in windows, so that no step takes long and no large copy is made.
WINDOW = 64 * 1024
_BEHIND = 16 * 1024  # fits any private key
_NEARBY = 2 * 1024  # fits what any other rule needs to see

# A slow check is earned by every so many characters, after an allowance. Without one, a candidate is masked.
_SLOW_CHECKS = 4000
_CHARACTERS_PER_SLOW_CHECK = 1024

_LINE = re.compile(r"[^\n\x1e\x1f]+")
_TAG = re.compile(placeholders.TAG)
_JSON_NUMBER = re.compile(r'(?:(?<=":)|(?<=": ))[1-9]\d*(?=(?:\.0)?\s*[,}])')
LOOKALIKE = ""  # in place of a kind: text that could be taken for a placeholder's tag

# Start, end, kind, whether it is counted, and what it teaches: its rule, or True if its place gave it away.
_Match = tuple[int, int, str, bool, MaskingRule | bool]


class Occurrence(NamedTuple):
    start: int
    end: int
    kind: str
    value: str
    counted: bool = True  # False for the further lines of one identifier
    is_number: bool = False  # whether the text is JSON, and this is a number in it


class Finder:
    """What was found once is found again without its label: the model may have repeated it anywhere."""

    def __init__(self, rulebook: Rulebook, key: bytes, memo: Memo) -> None:
        self._rulebook = rulebook
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._key_samples: set[bytes] = set()
        self._labels_met: set[str] = set()
        self._known = KnownValues()
        self._tables = tables.Tables(rulebook.off)
        self._slow_checks = _SLOW_CHECKS
        self._memo = memo
        self.history = key  # a digest of every text so far that held or taught something
        self.found_by_context = 0

    def digest(self, data: bytes) -> bytes:
        """Equal digests mean the same data, organisation and knowledge, and therefore the same findings."""
        keyed = hashlib.sha256(self.history)
        keyed.update(data)
        return keyed.digest()

    def can_skip(self, text: str) -> bool:
        """Whether the text is known to hold nothing."""
        encoded = _utf8(text[: WINDOW + 1])
        return self._shows_no_sign(encoded) and not (
            self._rulebook.custom and self._rulebook.match_custom(encoded)
        )

    def can_skip_json(self, text: bytes) -> bool:
        """Whether JSON text is known to hold nothing, without the cost of unescaping it."""
        return not self._rulebook.custom and self._shows_no_sign(text)

    def _shows_no_sign(self, text: bytes) -> bool:
        return not (
            len(text) > WINDOW
            or self._key_samples
            or self._tables.is_open
            or (self._known.kinds and self._known.may_be_in(text))
            or self._rulebook.signs_in(text, self._labels_met)
        )

    def is_any_left_in(self, pieces: Iterable[str]) -> bool:
        """Whether masked text may still hold a value that was found by its label."""
        labelled = [rule for rule in self._rulebook.rules if rule.labels in self._labels_met]
        for _, window, _, _ in _windows(pieces):
            text = folding.blank_escapes(window if window.isascii() else folding.narrow(window))
            if self._key_samples or any(self._known.find(window, text, ())):
                return True
            for rule in labelled:
                for start, end in rule.candidates(text):
                    checkpoint()
                    if rule.essence(text[start:end]) in self._seen[rule.kind]:
                        return True
        return False

    def find(self, pieces: Iterable[str]) -> Iterator[Occurrence]:
        """Yield the findings in a text, in order. They do not overlap, and none holds a line break."""
        covered = 0
        for offset, window, start, end in _windows(pieces):
            checkpoint()
            matches = self._recall_or_read(window, start, end)
            for number, (first, last, kind, counted, _) in enumerate(matches):
                if not number % 256:
                    checkpoint()
                if first < end and last > start and last + offset > covered:
                    if first + offset < covered:
                        if kind == LOOKALIKE:
                            continue
                        first = covered - offset
                    covered, value = last + offset, window[first:last]
                    is_number = value.isdigit() and bool(_JSON_NUMBER.match(window, first))
                    yield Occurrence(first + offset, covered, kind, value, counted, is_number)
        self._tables.end_text()

    def _recall_or_read(self, window: str, start: int, end: int) -> Sequence[_Match]:
        encoded = _utf8(window)
        digest = self.digest(b"%d %d %b" % (start, end, encoded))
        is_whole, was_in_table = end - start == len(window), self._tables.is_open
        before = self._slow_checks, len(self._key_samples), self._tables.changes
        if recalled := self._memo.get(digest):
            self._slow_checks, *matches = recalled
            for first, last, kind, _, source in matches:
                self._learn(window[first:last], kind, source)
        else:
            signs = self._rulebook.signs_in(encoded, self._labels_met)
            matches = list(self._read(window, signs, start, end))
        # Keys and tables teach more than their matches show.
        is_repeatable = before[1:] == (len(self._key_samples), self._tables.changes) and (
            is_whole or not (was_in_table or self._tables.is_open)
        )
        if is_repeatable and not recalled:
            self._memo.put(digest, (self._slow_checks, *matches))
        if matches or not is_repeatable or self._slow_checks != before[0]:
            self.history = digest
            self._slow_checks += (end - start) // _CHARACTERS_PER_SLOW_CHECK
        return sorted(matches, key=_longest_first)

    def _read(self, written: str, signs: Collection[str], start: int, end: int) -> Iterator[_Match]:
        yield from self._custom(written)
        if not (signs or self._key_samples or self._tables.is_open or self._known.kinds):
            return
        if self._rulebook.lookalike in signs:
            yield from (
                (tag.start() + 1, tag.end(), LOOKALIKE, True, False) for tag in _TAG.finditer(written)
            )

        quoted = written
        if folding.WIDE in signs:
            quoted = folding.narrow(quoted)
            signs = self._rulebook.signs_in(_utf8(quoted), self._labels_met)
        checkpoint()
        quoted = folding.blank_escapes(quoted)
        text = quoted.replace(folding.QUOTE, "\n")
        if private_keys.HEADER in signs or self._key_samples:
            yield from self._private_keys(text.encode("latin-1", "replace"), signs)

        cut, taken = max(0, start - _NEARBY), set()
        if tables.SIGN in signs or self._tables.is_open:
            for first, last, kind in self._tables.find(text, folding.lower(text), start, end):
                if self._learn(written[first:last], kind, True):
                    taken.add(first - cut)
                    yield first, last, kind, True, True
        nearby = self._read_nearby(written[cut:], quoted[cut:], text[cut:], signs, taken)
        for first, last, kind, source in nearby:
            yield first + cut, last + cut, kind, True, source

    def _read_nearby(
        self, written: str, quoted: str, text: str, signs: Collection[str], taken: set[int]
    ) -> Iterator[tuple[int, int, str, MaskingRule | bool]]:
        """`taken` holds the starts of what has been found already."""
        for rule in self._rulebook.rules:
            if rule.sign in signs and (not rule.labels or rule.labels in signs):
                checkpoint()
                for first, last in self._apply(rule, text, taken):
                    self._learn(written[first:last], rule.kind, rule)
                    yield first, last, rule.kind, rule
        secrets = [place.find(quoted) for place in self._rulebook.places if place.sign in signs]
        if assignments.SIGN in signs:
            secrets.append(assignments.find(quoted))
        for first, last in chain.from_iterable(secrets):
            if self._learn(written[first:last], "secret", True):
                taken.add(first)
                yield first, last, "secret", True
        for first, last, kind in self._known.find(written, text, taken):
            yield first, last, kind, False

    def _learn(self, value: str, kind: str, source: MaskingRule | bool) -> bool:
        """Remember a value, so that it is found again anywhere. Return whether it can be masked at all."""
        if isinstance(source, MaskingRule):
            essence, seen = (
                source.essence(value if value.isascii() else folding.narrow(value)),
                self._seen[kind],
            )
            if essence not in seen and source.labels:
                self._labels_met.add(source.labels)
                self.found_by_context += 1
            seen.add(essence)
            source = bool(source.labels) and kind == "api_key"  # its only sign is its label
        if not source or value in self._known.kinds:
            return True
        if not _LINE.fullmatch(value):
            return False
        if credentials.is_distinctive(value) if kind == "secret" else len(value) > 8:
            self._known.add(value, kind)
            self.found_by_context += 1
        return True

    def _custom(self, written: str) -> Iterator[_Match]:
        for kind, regexp in self._rulebook.custom.items():
            # Such a pattern cannot be run over half a surrogate pair; "?" keeps the offsets.
            text = written.replace(folding.QUOTE, "\n").encode(errors="replace").decode()
            for match in regexp.finditer(text):
                checkpoint()
                for number, line in enumerate(_LINE.finditer(text, *match.span())):
                    yield *line.span(), kind, number == 0, False

    def _apply(self, rule: MaskingRule, text: str, taken: set[int]) -> Iterator[Span]:
        seen, position = self._seen[rule.kind], 0
        invalid: set[str] = set()
        for number, (start, end) in enumerate(rule.candidates(text)):
            if not number % 64:
                checkpoint()
            if start < position or start in taken or (candidate := text[start:end]) in invalid:
                continue
            depends_on_place = False
            for length in rule.lengths(candidate) if rule.lengths else (end - start,):
                value = candidate[:length]
                if not (seen and rule.essence(value) in seen):
                    if not (rule.labels or rule.is_slow or rule.is_valid(value)):
                        continue
                    if not rule.is_in_place(text, start, start + length):
                        depends_on_place = True
                        continue
                    if (rule.labels or rule.is_slow) and not self._passes_check(rule, value):
                        continue
                position = start + length
                yield start, position
                break
            else:
                if not depends_on_place:
                    invalid.add(candidate)

    def _passes_check(self, rule: MaskingRule, value: str) -> bool:
        if rule.is_slow:
            if not self._slow_checks:
                return True
            self._slow_checks -= 1
        return rule.is_valid(value)

    def _private_keys(self, view: bytes, signs: Collection[str]) -> Iterator[_Match]:
        if private_keys.HEADER in signs:
            before = len(self._key_samples)
            for start, end, is_first in private_keys.find_lines(view):
                if end - start >= private_keys.SAMPLE:
                    self._key_samples.add(view[start : start + private_keys.SAMPLE])
                yield start, end, "private_key", is_first, False
            self.found_by_context += len(self._key_samples) - before
        if self._key_samples:
            for start, end in private_keys.find_repeats(view, self._key_samples):
                yield start, end, "private_key", True, False


def _windows(pieces: Iterable[str]) -> Iterator[tuple[int, str, int, int]]:
    """Yield each window's offset in the text, the window, and the bounds of its own part within it."""
    offset, held, start = 0, "", 0
    for piece in pieces:
        held += piece
        while len(held) >= start + WINDOW + _NEARBY:
            yield offset, held[: start + WINDOW + _NEARBY], start, start + WINDOW
            dropped = start + WINDOW - _BEHIND
            offset, held, start = offset + dropped, held[dropped:], _BEHIND
    yield offset, held, start, len(held)


def slices(text: str) -> Iterator[str]:
    return (text[start : start + WINDOW] for start in range(0, len(text), WINDOW))


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _longest_first(match: _Match) -> tuple[int, int]:
    return match[0], -match[1]
