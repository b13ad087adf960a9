"""Apply the rules to one window of text, with all that the request's earlier texts have taught."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from gateway.concurrency.fairness import checkpoint
from gateway.privacy import assignments, folding, nested, placeholders, private_keys, tables
from gateway.privacy.allowance import Allowance
from gateway.privacy.engine import utf8
from gateway.privacy.known import KnownValues
from gateway.privacy.rule import Candidates, MaskingRule, Span
from gateway.privacy.rulebook import Rulebook

NEARBY = 2 * 1024  # fits what any rule needs to see, except those for tables and private keys
LOOKALIKE = ""  # in place of a kind: text that could be taken for a placeholder's tag

_TRUSTED = 4  # after so many valid numbers in a row, the rest of a list needs no slow check
_LINE = re.compile(r"[^\n\x1e\x1f]+")
_TAG = re.compile(placeholders.TAG)

# Start, end, kind, whether it is counted, and what gave it away. A value that its form shows is known by that
# form again. One that its label or place shows must be searched for. Other matches teach nothing.
_Clue = Literal["form", "place", ""]
Match = tuple[int, int, str, bool, _Clue]
FindPlaceholders = Callable[[str], Iterable[tuple[int, int, str]]]


class WindowSearch:
    """What was found once is found again without its label: the model may have repeated it anywhere."""

    def __init__(self, rulebook: Rulebook, allowance: Allowance) -> None:
        self._rulebook, self._allowance, self._spend = rulebook, allowance, allowance.spend
        self._seen: defaultdict[str, set[str]] = defaultdict(set)  # by kind, what its form gave away
        self._known = KnownValues(self._spend)
        self.key_samples: set[bytes] = set()
        self.tables = tables.Tables(rulebook.off, self._spend)

    @property
    def known_values(self) -> int:
        """How many values are searched for."""
        return len(self._known.kinds) + len(self.key_samples)

    def shows_no_sign(self, text: bytes) -> bool:
        return not (
            self.key_samples
            or self.tables.is_open
            or (self._known.kinds and self._known.may_be_in(text))
            or self._rulebook.signs_in(text)
        )

    def read(self, written: str, start: int, end: int) -> list[Match]:
        """Return at least the matches that touch written[start:end], and learn from them."""
        matches, signs = list(self._custom(written)), self._rulebook.signs_in(utf8(written))
        if not (signs or self.known_values or self.tables.is_open):
            return matches
        if self._rulebook.lookalike in signs:
            matches += ((tag.start() + 1, tag.end(), LOOKALIKE, True, "") for tag in _TAG.finditer(written))
        if not (plain := self._unescaped(written)).escapes:
            return matches + self._read(written, start, end, signs)
        signs = self._rulebook.signs_in(utf8(plain.text))
        found = self._read(plain.text, plain.offset_of(start), plain.offset_of(end), signs)
        return [*matches, *self._as_written(found, plain)]

    def _unescaped(self, written: str) -> folding.Unescaped:
        plain = folding.Unescaped(written)
        self._spend(plain.escapes * 0.6)
        return plain

    def _as_written(self, matches: Iterable[Match], plain: folding.Unescaped) -> Iterator[Match]:
        for first, last, kind, counted, clue in matches:
            self._spend(1.5)
            yield plain.as_written(first), plain.as_written(last), kind, counted, clue

    def _read(self, written: str, start: int, end: int, signs: Collection[str]) -> list[Match]:
        matches: list[Match] = []
        quoted = written
        if folding.WIDE in signs:
            quoted = folding.narrow(quoted, self._spend)
            signs = self._rulebook.signs_in(utf8(quoted))
        quoted = folding.blank_escapes(quoted, self._spend)
        text = quoted.replace(folding.QUOTE, "\n")

        if private_keys.SIGN in signs:
            matches += self._private_keys(text.encode("latin-1", "replace"))
        cells: list[Match] = []
        if tables.SIGN in signs or self.tables.is_open:
            cells = [
                (first, last, kind, True, "place") for first, last, kind in self.tables.find(text, start, end)
            ]
            text = _without(cells, text)
        cut = max(0, start - NEARBY)
        others = self._by_rule(quoted[cut:], text[cut:], signs, cut)
        matches += [
            each for each in cells + others if each[2] != "secret" or _LINE.fullmatch(written, *each[:2])
        ]
        self._learn(written, matches)
        if self.known_values:
            known = [match for match in others if match[4] == "place"]
            matches += self._repeats(written, _without(known, text), cut)
        return matches

    def read_again(self, masked: str, start: int, find_placeholders: FindPlaceholders) -> Iterator[Match]:
        """Yield the known values that are left in masked text. A placeholder may happen to hold one."""
        plain = self._unescaped(masked)
        text = folding.narrow(plain.text, self._spend) if folding.is_wide(plain.text) else plain.text
        text = folding.blank_escapes(text, self._spend).replace(folding.QUOTE, "\n")
        repeats = self._repeats(plain.text, text, max(0, plain.offset_of(start) - NEARBY))
        for match in self._as_written(repeats, plain):
            self._spend(3)
            near = max(0, match[0] - placeholders.LONGEST)
            around = find_placeholders(masked[near : match[1] + placeholders.LONGEST])
            if not any(near + first < match[1] and match[0] < near + last for first, last, _ in around):
                yield match

    def learn(self, written: str, matches: Sequence[Match]) -> None:
        """Learn what `read` did when it returned these matches."""
        if (plain := folding.Unescaped(written)).escapes:
            matches = [(plain.offset_of(each[0]), plain.offset_of(each[1]), *each[2:]) for each in matches]
        self._learn(plain.text, matches)

    def _learn(self, written: str, matches: Sequence[Match]) -> None:
        for first, last, kind, _, clue in in_turns(matches):
            if clue == "form":
                self._seen[kind].add(written[first:last])
            elif clue:
                self._known.learn(written[first:last], kind)

    def _by_rule(self, quoted: str, text: str, signs: Collection[str], offset: int) -> list[Match]:
        matches: list[Match] = []
        taken: set[Span] = set()
        for rule in self._rulebook.rules:
            if rule.sign in signs:
                kind, spans = rule.kind, self._apply(rule, text, taken)
                clue: _Clue = "place" if rule.has_label else "form"
                matches += [(first + offset, last + offset, kind, True, clue) for first, last in spans]
        finders: list[Candidates] = [place.find for place in self._rulebook.places if place.sign in signs]
        if assignments.SIGN in signs:
            finders.append(assignments.find)
        spans = nested.find_also_inside(finders, quoted, self._spend) if finders else []
        return matches + [(first + offset, last + offset, "secret", True, "place") for first, last in spans]

    def _repeats(self, written: str, rest: str, cut: int) -> Iterator[Match]:
        if self.key_samples:
            view = rest[cut:].encode("latin-1", "replace")
            for first, last in private_keys.find_repeats(view, self.key_samples, self._spend):
                yield first + cut, last + cut, "private_key", True, ""
        for first, last, kind in self._known.find(written[cut:], rest[cut:]):
            yield first + cut, last + cut, kind, True, ""

    def _custom(self, written: str) -> Iterator[Match]:
        for kind, regexp in self._rulebook.custom.items():
            # Such a pattern cannot be run over half a surrogate pair; "?" keeps the offsets.
            text = written.replace(folding.QUOTE, "\n").encode(errors="replace").decode()
            for match in regexp.finditer(text):
                self._spend(4)
                for number, line in enumerate(_LINE.finditer(text, *match.span())):
                    yield *line.span(), kind, number == 0, ""

    def _apply(self, rule: MaskingRule, text: str, taken: set[Span]) -> list[Span]:
        seen, spend, position, passed = self._seen[rule.kind], self._spend, 0, 0
        verdicts: dict[str, bool] = {}
        found: list[Span] = []
        for span in rule.candidates(text, spend):
            spend(1.3)
            start, end = span
            if start < position or span in taken:
                continue
            while True:
                value = text[start:end]
                if (is_valid := value in seen or verdicts.get(value)) is None:
                    spend(2.5)
                    if rule.fits(text, start, end):
                        is_valid = (rule.is_slow and passed > _TRUSTED) or self._passes_check(rule, value)
                        verdicts[value], passed = is_valid, passed + 1 if is_valid else 0
                if is_valid:
                    position = end
                    found.append((start, end))
                    break
                if not rule.shortest or (end := text.rfind(" ", start + rule.shortest, end)) < 0:
                    break
        taken.update(found)
        return found

    def _passes_check(self, rule: MaskingRule, value: str) -> bool:
        if rule.is_slow:
            if not self._allowance.is_ample:
                return True
            self._spend(40)
        return rule.is_valid(value)

    def _private_keys(self, view: bytes) -> Iterator[Match]:
        for start, end, is_first in private_keys.find_lines(view, self._spend):
            if end - start >= private_keys.SAMPLE:
                self.key_samples.add(view[start : start + private_keys.SAMPLE])
            yield start, end, "private_key", is_first, ""


def in_turns(matches: Sequence[Match]) -> Iterator[Match]:
    def turn(start: int) -> Sequence[Match]:
        checkpoint()
        return matches[start : start + 512]

    return chain.from_iterable(map(turn, range(0, len(matches), 512)))


def _without(matches: list[Match], text: str) -> str:
    """Blank out what has been found, so that it is not judged twice. A digit ends the reach of a label."""
    pieces: list[str] = []
    position = 0
    for first, last, _, _, _ in sorted(matches):
        if first >= position:
            pieces += text[position:first], "0".ljust(last - first, "?")
            position = last
    return "".join([*pieces, text[position:]])
