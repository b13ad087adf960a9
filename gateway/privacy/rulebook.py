"""Everything that one gateway looks for, and a single pass that says what is worth a closer look.

RE2 looks for all signs with one automaton, whose states multiply with each sign that is long or open-ended.
Text could then keep it building new ones. So such a sign has a short hint, and is left to a second automaton.
"""

from collections import defaultdict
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
from gateway.privacy.rule import KINDS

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

        signs = defaultdict[str, list[str]](list)  # by hint
        signs[""] += folding.WIDE, _HIDING_ESCAPE, self.lookalike, tables.SIGN
        if "private_key" not in off:
            signs[""].append(private_keys.SIGN)
        if "secret" not in off:
            signs[""].append(assignments.SIGN)
        for each in (*self.rules, *self.places):
            signs[each.hint].append(each.sign)
        signs[""] += filter(None, signs)
        self._sets = {hint: (patterns, compile_set(patterns)) for hint, patterns in signs.items()}
        self.match_custom = compile_set(regexp.pattern for regexp in self.custom.values())

    def signs_in(self, text: bytes, hint: str = "") -> Collection[str]:
        """Most text has none."""
        patterns, match = self._sets[hint]
        if not (indexes := match_in_steps(match, text)):
            return ()
        signs: set[str] = set()
        for index in indexes:
            found = patterns[index]
            signs.update(self.signs_in(text, found) if found in self._sets else (found,))
        return signs
