"""How one written form of an identifier is described."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

KINDS: tuple[str, ...] = (
    "email",
    "phone",
    "card",
    "iban",
    "cpf",
    "cnpj",
    "kr_rrn",
    "jp_my_number",
    "us_ssn",
    "api_key",
    "private_key",
)

_LABEL_REACH = 64


@dataclass(frozen=True)
class Rule:
    kind: str
    # RE2. With a group, that is the candidate, and the rest stands in for look-around.
    pattern: str
    # Whether text[start:end] stands on its own, rather than being part of a hash, a URL or the like.
    fits: Callable[[str, int, int], bool]
    is_valid: Callable[[str], bool] = bool
    # Words, as alternatives, of which one must come shortly before a form that proves too little.
    labels: str = ""
    # A candidate may have run on into what follows it; these are the lengths to try.
    lengths: Callable[[str], Iterable[int]] = lambda candidate: (len(candidate),)
    # What two spellings of one identifier have in common.
    essence: Callable[[str], str] = str

    @property
    def label_pattern(self) -> str:
        """In the syntax that RE2 and `re` share."""
        return f"(?i:(?:{self.labels})(?:number|num|no)?s?)"

    def accepts(self, text: str, start: int, end: int) -> bool:
        if self.labels:
            label = _label_at_end(self.label_pattern).search(text, max(0, start - _LABEL_REACH), start)
            if not label:
                return False
            if not label["gap"]:  # TEL03-1234-5678: the label's letters do not make this a longer word
                text, start, end = text[start : end + _LABEL_REACH], 0, end - start
        return self.fits(text, start, end) and self.is_valid(text[start:end])


@cache
def _label_at_end(label: str) -> re.Pattern[str]:
    word_start = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # camelCase has words too
    return re.compile(rf"{word_start}{label}(?![a-z])(?P<gap>\d?\D{{1,32}}|)\Z")
