"""Text as the rules read it. Folding keeps every offset, so a finding applies to the original."""

import re

from gateway.privacy.allowance import Spend
from gateway.privacy.engine import compile_text, utf8

# RE2: a sign that an identifier may be written with characters that `narrow` replaces.
WIDE = r"[０-９＠-Ｚ]|\d[\x{a0}\x{202f}\x{3000}‐-―−ー－．／（）]|[（＋]\d"

# RE2: escapes that end in a digit, and so would hide where a number starts.
ESCAPE = r"\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|%[023][0-9A-F]"

# Stands for each quote of the JSON that is being masked, so that it differs from a quote inside a string.
QUOTE = "\x1e"
BLANK = "\0"  # stands for a byte order mark, and each character of a terminal's control sequence

# What a tool puts before each line of a file: a line number, and perhaps the name of the file.
LINE_MARGIN = r"(?:[ ]{0,8}\d{1,7}(?:[\t→]|\|[ ])|[Ll]\d{1,7}:[ ]|(?:[\w./-]{1,80}+:)?\d{1,7}:)?+"
# A tool may also return the file inside JSON, so that its first line starts where a string does.
STRING_OPENING = r'(?:.*": ?")?'

NARROW = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "‐‑‒–—―−ー"), ord("-")),
    **dict.fromkeys(map(ord, "\xa0\u202f\u3000"), ord(" ")),
}
_LONG_ESCAPE = re.compile(r"\\u(?!0040)[0-9A-Fa-f]{4}")  # an @ belongs to its address
_SHORT_ESCAPE, _URL_ESCAPE = re.compile(r"\\x[0-9A-Fa-f]{2}"), re.compile("%[023][0-9A-F]")
_WRITTEN_ESC = re.compile(r"\\(?:u001[bB]|x1[bB]|0?33|e)")
_TERMINAL_CODE = re.compile(rf"(?:\x1b|{_WRITTEN_ESC.pattern}|\^\[|␛)(?:\[[0-9;:?]{{0,40}}[A-Za-z]|\(B)")


def is_wide(text: str) -> bool:
    return not text.isascii() and bool(compile_text(WIDE).search(utf8(text)))


def narrow(text: str, spend: Spend) -> str:
    """Turn full-width characters, and dashes and spaces of all widths, into ASCII."""
    spend(len(text) * 0.08)
    return text.translate(NARROW)


def blank_escapes(text: str, spend: Spend) -> str:
    r"""Blank out escapes, so that the `n` of `\n` is not read as the start of what follows."""
    if "\x1b" in text or "^[" in text or "␛" in text or ("\\" in text and _WRITTEN_ESC.search(text)):
        text, count = _TERMINAL_CODE.subn(lambda code: BLANK * len(code[0]), text)
        spend(len(text) * 0.01 + count * 0.6)
    if "\\" in text:
        text = (
            text.replace("\\ufeff", BLANK * 6)
            .replace("\\n", " \n")
            .replace("\\r", " \r")
            .replace("\\t", " \t")
        )
        text = _LONG_ESCAPE.sub("??????", _SHORT_ESCAPE.sub("????", text))
    text = text.replace("\ufeff", BLANK)
    if "%" in text:
        text = _URL_ESCAPE.sub("???", text)
    spend(len(text) * 0.005 + text.count("?") * 0.03)
    return text


def lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # the one letter whose lower case is longer
