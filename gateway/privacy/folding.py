"""Text as the rules read it. Folding keeps every offset, so a finding applies to the original."""

import re

# RE2: a sign that an identifier may be written with characters that `narrow` replaces.
WIDE = r"[０-９＠-Ｚ]|\d[\x{a0}\x{202f}\x{3000}‐-―−ー－．／（）]|[（＋]\d"

# RE2: escapes that end in a digit, and so would hide where a number starts.
ESCAPE = r"\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|%[023][0-9A-F]"

_NARROW = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "‐‑‒–—―−ー"), ord("-")),
    **dict.fromkeys(map(ord, "\xa0\u202f\u3000"), ord(" ")),
}
# An escaped @ belongs to its address. The last alternative is a terminal colour.
_ESCAPES = re.compile(
    r"\\u001b\[[0-9;]{0,20}m|\\u(?!0040)[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|%[023][0-9A-F]|\x1b\[[0-9;]{0,20}m"
)


def narrow(text: str) -> str:
    """Turn full-width characters, and dashes and spaces of all widths, into ASCII."""
    return text.translate(_NARROW)


def blank_escapes(text: str) -> str:
    r"""Blank out escapes, so that the `n` of `\n` is not read as the start of what follows."""
    if "\\" in text:
        text = text.replace("\\n", " \n").replace("\\r", " \r").replace("\\t", "\t\t")
    if "\\u" in text or "\\x" in text or "%" in text or "\x1b" in text:
        text = _ESCAPES.sub(lambda escape: "?" * len(escape[0]), text)
    return text
