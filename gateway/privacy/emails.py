"""E-mail addresses, and the many things in code that look like one."""

import re
from collections.abc import Iterator

from gateway.privacy.rule import Rule

_LETTER = "A-Za-z0-9À-ÖØ-öø-ÿ"
_LOCAL_PART = rf"(?:(?:\w+\.)?[OoDd]')?[{_LETTER}_][{_LETTER}_.+-]*"
_DOMAIN = rf"(?:[{_LETTER}][{_LETTER}-]*\.)+[A-Za-z]{{2,}}"
_LONGEST = 320

_FILE_SUFFIX = re.compile(
    r"(?<!\.com)(?<!\.org)(?<!\.edu)(?<!\.gov)(?<!\.net)\.(?:py|md|sh)\Z"  # also countries
    r"|\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|[cm]?js|jsx|tsx?|json|s?css|html?|txt|ya?ml|toml|xml|csv"
    r"|log|lock|patch|tar|t?gz|zip|whl|dll|exe|conf|service|socket|timer|target|slice|mount)\Z"
)
_NOT_A_MAILBOX = re.compile(
    r"\Agit@"
    r"|@\d+(?:\.\d+)?x\."  # icon@2x.png
    r"|@v?\d+\.(?:\d|x\b)"  # package@1.2.3-beta.rc
    r"|@(?:self|np|torch)\.\w+\Z"  # a matrix product
)
_URL_AUTHORITY = re.compile(r"://[\w.:%~+-]*\Z")


def _fits(text: str, start: int, end: int) -> bool:
    is_remote_path = text.startswith((":/", ":~"), end)
    is_call = text.startswith("()", end)
    return not (is_remote_path or is_call or _URL_AUTHORITY.search(text, max(0, start - 64), start))


def _is_address(candidate: str) -> bool:
    return not (_NOT_A_MAILBOX.search(candidate) or _FILE_SUFFIX.search(candidate[-16:]))


def _lengths(candidate: str) -> Iterator[int]:
    yield len(candidate)
    # A file may be named after an address.
    stem, _, _ = candidate.rpartition(".")
    if len(stem) < _LONGEST and re.search(r"@.+\.[a-z]{2,3}\Z", stem):
        yield len(stem)


RULES = (Rule("email", rf"{_LOCAL_PART}(?:@|%40|\\u0040){_DOMAIN}", _fits, _is_address, lengths=_lengths),)
