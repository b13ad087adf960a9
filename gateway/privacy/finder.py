"""Find the identifiers in the texts of one request, remembering those already seen."""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from cachetools import LRUCache

from gateway.concurrency.fairness import checkpoint
from gateway.privacy import assignments, credentials, folding, placeholders, private_keys, tables
from gateway.privacy.known import KnownValues
from gateway.privacy.rule import Rule, Span
from gateway.privacy.rulebook import Rulebook

# Long text is read in windows, so that no step takes long and no large copy is made.
WINDOW = 64 * 1024
_BEHIND = 16 * 1024  # fits any private key
_NEARBY = 2 * 1024  # fits what any other rule needs to see

# A slow check is earned by every so many characters, after an allowance. Without one, a candidate is masked.
_SLOW_CHECKS = 4000
_CHARACTERS_PER_SLOW_CHECK = 1024

_LINE = re.compile(r"[^\n\x1e\x1f]+")
_HIDING_ESCAPE = re.compile(rb"\\[u/]")
_TAG = re.compile(placeholders.TAG)
_JSON_NUMBER = re.compile(r'(?:(?<=":)|(?<=": ))[1-9]\d*(?=(?:\.0)?\s*[,}])')
LOOKALIKE = ""  # in place of a kind: text that could be taken for a placeholder's tag

_Match = tuple[int, int, str, bool]  # start, end, kind, and whether it is counted


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    value: str
    counted: bool = True  # False for the further lines of one identifier
    is_number: bool = False  # whether the text is JSON, and this is a number in it


class CleanTexts:
    """Digests of texts that needed a close look and held nothing. An agent sends them again on each turn."""

    def __init__(self) -> None:
        self._digests: LRUCache[bytes, bool] = LRUCache(20_000)  # about 4 MiB
        self._lock = threading.Lock()

    def __contains__(self, digest: bytes) -> bool:
        with self._lock:
            return self._digests.get(digest, False)

    def add(self, digest: bytes) -> None:
        with self._lock:
            self._digests[digest] = True


class Finder:
    """What was found once is found again without its label: the model may have repeated it anywhere."""

    def __init__(self, rulebook: Rulebook, key: bytes, clean: CleanTexts) -> None:
        self._rulebook = rulebook
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._key_samples: set[bytes] = set()
        self._labels_met: set[str] = set()
        self._known = KnownValues()
        self._tables = tables.Tables(rulebook.off)
        self._slow_checks = _SLOW_CHECKS
        self._clean = clean
        self._history = hashlib.sha256(key)  # of every text that may have taught something
        self.found_by_context = 0

    def can_skip(self, text: str) -> bool:
        """Whether the text is known to hold nothing."""
        if (
            len(text) > WINDOW
            or self._reads_everything()
            or (self._known.few and self._known.may_be_in(text))
        ):
            return False
        return not self._rulebook.signs_in(_utf8(text), self._labels_met)

    def can_skip_json(self, text: bytes) -> bool:
        """Whether JSON text is known to hold nothing, without the cost of unescaping it."""
        if len(text) > WINDOW or self._rulebook.custom or self._known.few or self._reads_everything():
            return False
        # Other escapes stand for characters that the signs allow for, or that no rule looks for.
        return not (_HIDING_ESCAPE.search(text) or self._rulebook.signs_in(text, self._labels_met))

    def _reads_everything(self) -> bool:
        return bool(self._key_samples) or self._tables.is_open

    def find(self, pieces: Iterable[str]) -> Iterator[Finding]:
        """Yield the findings in a text, in order. They do not overlap, and none holds a line break."""
        covered = 0
        for offset, window, start, end in _windows(pieces):
            checkpoint()
            matches = self._read_unless_clean(window, start, end)
            for number, (first, last, kind, counted) in enumerate(matches):
                if not number % 256:
                    checkpoint()
                if first < end and last > start and last + offset > covered:
                    if first + offset < covered:
                        if kind == LOOKALIKE:
                            continue
                        first = covered - offset
                    covered, value = last + offset, window[first:last]
                    is_number = value.isdigit() and bool(_JSON_NUMBER.match(window, first))
                    yield Finding(first + offset, covered, kind, value, counted, is_number)
        self._tables.end_text()

    def _read_unless_clean(self, window: str, start: int, end: int) -> list[_Match]:
        encoded = _utf8(window)
        signs = self._rulebook.signs_in(encoded, self._labels_met)
        if not (signs or self._reads_everything() or self._known.may_be_in(window)):
            return []
        history = self._history.copy()
        history.update(b"%d %d %d " % (start, end, len(encoded)) + encoded)
        digest, is_whole = history.digest(), end - start == len(window)
        if is_whole and digest in self._clean:
            return []
        before = self._slow_checks, self._tables.changes
        matches = sorted(self._read(window, signs, start, end), key=_longest_first)
        if is_whole and not matches and before == (self._slow_checks, self._tables.changes):
            self._clean.add(digest)
        else:
            self._history = history
            self._slow_checks += (end - start) // _CHARACTERS_PER_SLOW_CHECK
        return matches

    def _read(self, written: str, signs: Collection[str], start: int, end: int) -> Iterator[_Match]:
        if placeholders.TAG in signs:
            yield from ((tag.start() + 1, tag.end(), LOOKALIKE, True) for tag in _TAG.finditer(written))
        yield from self._custom(written, signs)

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
                if self._learn(written[first:last], kind):
                    taken.add(first - cut)
                    yield first, last, kind, True
        for first, last, kind in self._read_nearby(written[cut:], quoted[cut:], text[cut:], signs, taken):
            yield first + cut, last + cut, kind, True

    def _read_nearby(
        self, written: str, quoted: str, text: str, signs: Collection[str], taken: set[int]
    ) -> Iterator[tuple[int, int, str]]:
        """`taken` holds the starts of what has been found already."""
        for rule in self._rulebook.rules:
            if rule.sign in signs and (not rule.labels or rule.labels in signs):
                checkpoint()
                for first, last in self._apply(rule, text, taken):
                    if rule.labels and rule.kind == "api_key":  # its only sign is its label
                        self._learn(written[first:last], rule.kind)
                    yield first, last, rule.kind
        secrets = [place.find(quoted) for place in self._rulebook.places if place.sign in signs]
        if assignments.SIGN in signs:
            secrets.append(assignments.find(quoted))
        for first, last in chain.from_iterable(secrets):
            if self._learn(written[first:last], "secret"):
                taken.add(first)
                yield first, last, "secret"
        yield from self._known.find(written, text, taken)

    def _learn(self, value: str, kind: str) -> bool:
        """Remember a value that was found by its place. Return whether it can be masked at all."""
        if value in self._known.kinds:
            return True
        if not _LINE.fullmatch(value):
            return False
        if credentials.is_distinctive(value) if kind == "secret" else len(value) > 8:
            self._known.add(value, kind)
            self.found_by_context += 1
        return True

    def _custom(self, written: str, signs: Collection[str]) -> Iterator[_Match]:
        text = written.replace(folding.QUOTE, "\n") if self._rulebook.custom else written
        for kind, regexp in self._rulebook.custom.items():
            if regexp.pattern in signs or text != written:
                # Such a pattern cannot be run over half a surrogate pair; "?" keeps the offsets.
                for match in regexp.finditer(text.encode(errors="replace").decode()):
                    checkpoint()
                    for number, line in enumerate(_LINE.finditer(text, *match.span())):
                        yield *line.span(), kind, number == 0

    def _apply(self, rule: Rule, text: str, taken: set[int]) -> Iterator[Span]:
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
                if (essence := rule.essence(value)) not in seen:
                    if not rule.is_slow and not rule.is_valid(value):
                        continue
                    if not rule.is_in_place(text, start, start + length):
                        depends_on_place = True
                        continue
                    if rule.is_slow and not self._passes_slow_check(rule, value):
                        continue
                    seen.add(essence)
                    if rule.labels:
                        self._labels_met.add(rule.labels)
                        self.found_by_context += 1
                position = start + length
                yield start, position
                break
            else:
                if not depends_on_place:
                    invalid.add(candidate)

    def _passes_slow_check(self, rule: Rule, value: str) -> bool:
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
                yield start, end, "private_key", is_first
            self.found_by_context += len(self._key_samples) - before
        if self._key_samples:
            for start, end in private_keys.find_repeats(view, self._key_samples):
                yield start, end, "private_key", True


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
