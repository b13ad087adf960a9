"""Text as the rules read it. Folding keeps every offset, so a finding applies to the original."""

import re

# RE2: a sign that an identifier may be written with characters that `narrow` replaces.
WIDE = r"[０-９＠-Ｚ]|\d[\x{a0}\x{202f}\x{3000}‐-―−ー－．／（）]|[（＋]\d"

# RE2: escapes that end in a digit, and so would hide where a number starts.
ESCAPE = r"\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|%[023][0-9A-F]"

# Stands for each quote of the JSON that is being masked, so that it differs from a quote inside a string.
QUOTE = "\x1e"
BLANK = "\0"  # stands for each character of a terminal's control sequence

# What a tool puts before each line of a file: a line number, and perhaps the name of the file.
LINE_MARGIN = r"(?: {0,8}\d{1,7}(?:[\t→]|\| )|L\d{1,7}: |(?:[\w./-]{1,80}+:)?\d{1,7}:)?+"

_NARROW = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "‐‑‒–—―−ー"), ord("-")),
    **dict.fromkeys(map(ord, "\xa0\u202f\u3000"), ord(" ")),
}
_ESCAPES = re.compile(
    r"\\u(?!0040)[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|%[023][0-9A-F]"
)  # an @ belongs to its address
_TERMINAL_CODE = re.compile(r"(?:\x1b|\\(?:u001[bB]|x1[bB]|0?33|e)|\^\[|␛)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")


def narrow(text: str) -> str:
    """Turn full-width characters, and dashes and spaces of all widths, into ASCII."""
    return text.translate(_NARROW)


def blank_escapes(text: str) -> str:
    r"""Blank out escapes, so that the `n` of `\n` is not read as the start of what follows."""
    if "\x1b" in text or ("[" in text and ("\\" in text or "^[" in text or "␛" in text)):
        text = _TERMINAL_CODE.sub(lambda code: BLANK * len(code[0]), text)
    if "\\" in text:
        text = text.replace("\\n", " \n").replace("\\r", " \r").replace("\\t", " \t")
    if "\\" in text or "%" in text:
        text = _ESCAPES.sub(lambda escape: "?" * len(escape[0]), text)
    return text


def lower(text: str) -> str:
    return text.replace("İ", "I").lower()  # the one letter whose lower case is longer
