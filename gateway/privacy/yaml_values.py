"""Values that only YAML's layout gives away: those below their name, and plain words."""

import re
from collections.abc import Iterator

from gateway.privacy.allowance import Spend
from gateway.privacy.credentials import (
    Promise,
    is_secret,
    is_stand_in,
    price_of,
    promise_of,
    speaks_of_secrets,
)
from gateway.privacy.folding import LINE_MARGIN, QUOTE
from gateway.privacy.rule import Span

_INDENT = rf"{LINE_MARGIN}\+?(?P<indent>[ ]*+(?:-[ ]++)?)"
_END = r"(?:[ ]++#[^\n\x1e]{0,200}+)?[ \r]*+(?=[\n\x1e]|\Z)"
_WORD = r"""(?:[^\s\0#"'`:;,=|(){}\[\]<>]|,(?=[ ]\w)|'(?=\w)){1,64}+"""
_WORDS = rf"(?=\w){_WORD}(?:[ ]{_WORD}){{0,23}}+"
# What follows the name.
REST = re.compile(rf"""["']?:(?:[ ]++(?:(?P<block>[|>][+\d-]{{0,2}})|(?P<words>{_WORDS})))?{_END}""")
_BEFORE_THE_NAME = re.compile(rf"""{_INDENT}["']?""")
_LINE = re.compile(rf"\n{_INDENT}(?P<text>[^\n\x1e]*+)")
_SCALAR = re.compile(
    rf""""(.+)"{_END}|'(.+)'{_END}|([^\s"'#&*!{{\[](?:[^\s:]|:(?=\S)|[ ](?=[^\s#]))*+){_END}"""
)
_KEY = re.compile(
    r"(?!(?:else|try|except|finally|Args|Arguments|Attributes|Fields|Parameters|Params):)[\w./-]+:"
)
_NO_VALUE = re.compile(
    r"(?i:if|optional|required|str|string|bytes|int|bool|boolean|number|any|none|null|true|false)\b(?![\d-])"
    r"|\w*(?:Str|String|Bytes|Type|Buffer)\Z|\w+\.[A-Za-z_]"
)
_SENTENCE = re.compile(r"(?i:the|an?|your) |.*\.\Z")
# A block may hold a whole file, which the other rules read.
_SETTING_OR_CODE = re.compile(r"-----|[\w.-]+(?: ?=[^=]|: )|.*[(\[].*[)\]];?\Z")
_REACH, _MOST_LINES = 1000, 100


def find(text: str, name: str, rest: re.Match[str], promise: Promise, spend: Spend) -> Iterator[Span]:
    """`rest` is a match of REST."""
    name_start = rest.start() - len(name)
    earliest = max(0, name_start - _REACH)
    above = text[earliest:name_start].rpartition(QUOTE)[2]
    above, _, before = above.rpartition("\n")
    spend(2)
    if not (line := _BEFORE_THE_NAME.fullmatch(before.lstrip("\0"))):
        return
    depth = len(line["indent"])
    spend(price_of(rest[0]))
    words = rest["words"]
    if words and not (promise is Promise.PASSWORD and _is_a_password(words)):
        return
    spans = [rest.span("words")] if words else []
    spans += _below(text, name, rest, depth, promise, spend)
    if spans and _is_in_yaml(above, depth, spend):
        yield from spans


def _is_a_password(words: str) -> bool:
    is_description = _SENTENCE.match(words) and speaks_of_secrets(words)
    return len(words) > 2 and not (is_description or _NO_VALUE.match(words) or is_stand_in(words))


def _below(
    text: str, name: str, rest: re.Match[str], depth: int, promise: Promise, spend: Spend
) -> Iterator[Span]:
    if name.lower().endswith(("passwords", "passphrases")):  # `secrets` mostly lists their names
        promise = promise_of(name[:-1])
    position = rest.end()
    for _ in range(_MOST_LINES):
        if not (line := _LINE.match(text, position, position + 4096)):
            return
        position = line.end()
        spend(price_of(line["text"]))
        content = line["text"].rstrip()
        if not content or (content[0] == "#" and not rest["block"]):
            continue
        start, end = line.start("text"), line.start("text") + len(content)
        if len(line["indent"]) <= depth:
            return
        if not rest["block"]:  # which has neither quotes nor comments
            if not (scalar := _SCALAR.match(text, start, end)):
                return
            start, end = scalar.span(scalar.lastindex or 0)
        value = text[start:end]
        if _SETTING_OR_CODE.match(value):
            return
        if _is_a_password(value) if promise is Promise.PASSWORD else is_secret(value, promise):
            yield start, end
        elif " " in value:  # a description
            return


def _is_in_yaml(above: str, depth: int, spend: Spend) -> bool:
    """A class's fields and a docstring's arguments look the same, but stand under another kind of line."""
    if not depth:
        return True
    lines = _LINE.findall("\n" + above)
    spend(3 + len(lines) * 0.5)
    for indent, line in reversed(lines):
        if line.strip() and not line.startswith("#") and len(indent) < depth:
            return bool(_KEY.match(line))
    return not any(line.rstrip().endswith((";", ",", ".")) or " = " in line for _, line in lines)
