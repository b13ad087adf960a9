"""Everything that one gateway looks for, and a single pass that says what is worth a closer look."""

from collections.abc import Collection, Mapping
from typing import Any

from gateway.privacy import (
    api_keys,
    assignments,
    emails,
    folding,
    numbers,
    placeholders,
    private_keys,
    tables,
)
from gateway.privacy.engine import compile_set, match_in_steps
from gateway.privacy.places import PLACES
from gateway.privacy.rule import KINDS, label_pattern

# In JSON, other escapes stand for characters that the signs allow for, or that no rule looks for.
_HIDING_ESCAPE = r"\\[u/]"


class Rulebook:
    def __init__(self, off: Collection[str], custom: Mapping[str, Any]) -> None:
        self.off = off
        # Where two findings cover the same text, the earlier one here names the kind.
        self.custom = {kind: regexp for kind, regexp in custom.items() if kind not in off}
        self.rules = [
            rule for rule in (*api_keys.RULES, *emails.RULES, *numbers.RULES) if rule.kind not in off
        ]
        self.places = () if "secret" in off else PLACES

        self.lookalike = f"(?i:{'|'.join((*KINDS, *custom, 'text'))}){placeholders.TAG}"

        enough = [folding.WIDE, _HIDING_ESCAPE, self.lookalike, tables.SIGN]
        enough += [rule.sign for rule in self.rules if not rule.labels]
        enough += [place.sign for place in self.places]
        if "private_key" not in off:
            enough.append(private_keys.HEADER)
        if "secret" not in off:
            enough.append(assignments.SIGN)
        self._enough = frozenset(enough)
        self._labelled = [(rule.sign, rule.labels) for rule in self.rules if rule.labels]
        signs = {sign: sign for sign in (*enough, *(sign for sign, _ in self._labelled))}
        signs |= {labels: f"{label_pattern(labels)}(?:[^a-z]|$)" for _, labels in self._labelled}
        self._signs = list(signs)
        self._match = compile_set(signs.values())
        self.match_custom = compile_set(regexp.pattern for regexp in self.custom.values())

    def signs_in(self, text: bytes, labels_met: Collection[str]) -> Collection[str]:
        """The signs and labels in the text, or none if they call for no closer look. Most text has none."""
        if not (indexes := match_in_steps(self._match, text)):
            return ()
        signs = {self._signs[index] for index in indexes}
        signs.update(labels_met)
        if self._enough.isdisjoint(signs) and not any(map(signs.issuperset, self._labelled)):
            return ()
        return signs
