"""How one written form of an identifier is described."""

import re
from collections.abc import Callable, Iterable, Iterator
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
    "secret",
)

Span = tuple[int, int]

_LABEL_REACH = 64
_BACK_TO_A_NUMBER = re.compile(r"\D*(?:\d[A-Za-z]\D*)?")  # read backwards; `phone2` is still a label
# `call_id` names something else, and so does the next key of an object.
_OTHER_SUBJECT = r"""(?![ _-]?(?i:id|uuid|count|time|timestamp|duration)(?![a-z])|\D*,\s*["']?\w+["']?\s*:)"""


@dataclass(frozen=True)
class MaskingRule:
    kind: str
    # RE2. It matches any text that holds a candidate, also as that text is written inside JSON.
    sign: str
    candidates: Callable[[str], Iterator[Span]]
    # Whether text[start:end] stands on its own, rather than being part of a hash, a URL or the like.
    fits: Callable[[str, int, int], bool]
    is_valid: Callable[[str], bool] = bool
    # Words, as alternatives, of which one must come shortly before a form that proves too little.
    labels: str = ""
    gap: str = r"\d?\D{1,32}"  # what may stand between the label and the value
    # A candidate may have run on into what follows it; these are the lengths to try.
    lengths: Callable[[str], Iterable[int]] | None = None
    # What two spellings of one identifier have in common.
    essence: Callable[[str], str] = str
    is_slow: bool = False  # whether `is_valid` takes tens of microseconds

    def is_in_place(self, text: str, start: int, end: int) -> bool:
        if self.labels:
            before = text[max(0, start - _LABEL_REACH) : start]
            reach = _BACK_TO_A_NUMBER.match(before[::-1])
            if not reach or reach.end() < 2:
                return False
            label = _label_at_end(self.labels, self.gap).search(before, len(before) - reach.end())
            if not label:
                return False
            if not label["gap"]:  # TEL03-1234-5678: the label's letters do not make this a longer word
                text, start, end = text[start : end + _LABEL_REACH], 0, end - start
        return self.fits(text, start, end)


def label_pattern(labels: str) -> str:
    """In the syntax that RE2 and `re` share."""
    return f"(?i:(?:{labels})(?:[ _-]?(?:number|num|no))?s?)"


@cache
def _label_at_end(labels: str, gap: str) -> re.Pattern[str]:
    word_start = r"(?=\w)(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # camelCase has words too
    return re.compile(rf"{word_start}{label_pattern(labels)}(?![a-z]){_OTHER_SUBJECT}(?P<gap>{gap}|)\Z")
