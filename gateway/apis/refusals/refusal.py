"""A back end's refusal, beside the body that it is about."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from gateway import jsontext
from gateway.apis.refusals.error_body import ErrorBody


def wording(*alternatives: str) -> re.Pattern[str]:
    """In a wording, `#` stands for a number."""
    return re.compile("|".join(alternatives).replace("#", r"(\d[\d,]{0,14})"), re.IGNORECASE | re.ASCII)


UNSUPPORTED = wording(
    r"(?:not|n't|no longer) (?:yet |currently |be )?(?:support|accept|permit|allow|recogni)",
    r"(?:not|no longer) (?:enabled|available)",
    r"unsupported|unrecogni[sz]ed|unimplemented|not implemented|unavailable|deprecated|incompatible",
    r"(?:unknown|unexpected|extra|additional)[ _](?:\w+ )?(?:field|name|param|key|arg|propert|input)",
    r"cannot (?:both )?be (?:used|specified|set|combined)|can(?:not|'t) (?:use|specify|set)|no such field",
    r"only (?:supported|allowed|available)",
)


class Remedy(NamedTuple):
    without: frozenset[str]  # as apis/adjustments.py spells them
    in_general: bool  # true of the model, not just of this request


class Refusal:
    def __init__(self, words: ErrorBody, status: int, body: Mapping[str, Any]) -> None:
        self.message, self.details, self.status, self.body = words.message, words.details, status, body
        self.codes = f"{words.details.get('code')} {words.details.get('type')}"[:200]
        self.param = str(words.details.get("param") or "")[:200]

    def number(self, pattern: re.Pattern[str]) -> int | None:
        found = pattern.search(self.message)
        digits = found and next(filter(None, found.groups()), None)
        return int(digits.replace(",", "")) if digits else None

    def may_quote(self, phrase: str) -> bool:
        """A back end may repeat the request, or what a URL in it answered. Such words must teach nothing."""
        return jsontext.encode(phrase.lower())[1:-1] in self._request or b'url":"http' in self._request

    def says_itself(self, pattern: re.Pattern[str]) -> bool:
        found = pattern.search(self.message)
        return bool(pattern.search(self.codes) or (found and not self.may_quote(found[0])))

    def remedy(self, *without: str, because: str | None) -> Remedy:
        """`because` is the phrase that shows it to be true of the model, if there is one."""
        return Remedy(frozenset(without), because is not None and not self.may_quote(because))

    @cached_property
    def _request(self) -> bytes:
        return jsontext.unescaped(jsontext.encode(self.body)).lower()
