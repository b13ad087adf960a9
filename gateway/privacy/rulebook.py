"""Everything that one gateway looks for, and a single pass that says what is worth a closer look."""

from collections.abc import Collection, Mapping
from typing import Any

from gateway.privacy import api_keys, emails, folding, numbers, placeholders, private_keys
from gateway.privacy.engine import compile_set


class Rulebook:
    def __init__(self, off: Collection[str], custom: Mapping[str, Any]) -> None:
        # Where two findings cover the same text, the earlier one here names the kind.
        self.custom = {kind: regexp for kind, regexp in custom.items() if kind not in off}
        self.rules = [
            rule for rule in (*api_keys.RULES, *emails.RULES, *numbers.RULES) if rule.kind not in off
        ]

        signs = {sign: sign for sign in (folding.WIDE, placeholders.TAG)}
        signs |= {regexp.pattern: regexp.pattern for regexp in self.custom.values()}
        signs |= {rule.pattern: rule.pattern for rule in self.rules}
        if "private_key" not in off:
            signs[private_keys.HEADER] = private_keys.HEADER
        self._first_label = len(signs)
        signs |= {rule.labels: f"{rule.label_pattern}(?:[^a-z]|$)" for rule in self.rules if rule.labels}
        self._signs = list(signs)
        self._match = compile_set(signs.values())

    def signs_in(self, text: bytes) -> Collection[str]:
        """The patterns and labels that occur somewhere in the text. Most text has none."""
        indexes = self._match(text)
        if not indexes or min(indexes) >= self._first_label:  # a label alone hides nothing
            return ()
        return {self._signs[index] for index in indexes}
