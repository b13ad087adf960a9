"""Estimate the tokens in a text without a tokenizer, and without a Python step for each character.

Every UTF-8 byte is one of sixteen kinds. A token is more likely to end between some kinds (a letter, then
a space) than between others (two letters), so the estimate is a sum over all pairs of neighbours.
A character beyond ASCII adds a cost for its script.
"""

import binascii
import string
import zlib

from gateway.concurrency.fairness import checkpoint

KINDS = {
    "lead": b"",  # whatever is not listed: the first byte of a character beyond ASCII
    "space": b" \t",
    "newline": bytes([*range(0x09), *range(0x0A, 0x20), 0x7F]),  # and the other control characters
    "digit": string.digits.encode(),
    "mark": string.punctuation.encode(),
    "capital": string.ascii_uppercase.encode(),
    # These groups best tell English, whose words are mostly one token, from its neighbours.
    **{group: group.encode() for group in ("an", "ltu", "eo", "i", "cy", "hr", "jkvz", "bdfgmpqswx")},
    # Armenian and Persian cost more than the rest of their blocks; Hangul has spaces, unlike Han.
    "dear": bytes([*range(0xD4, 0xD7), 0xDA, 0xDB, *range(0xEA, 0xEE)]),
    "tail": bytes(range(0x80, 0xC0)),  # the later bytes of any character
}

# By the upper byte of a character in UTF-16.
SCRIPTS = {
    "other": [],
    "Latin-1": [0x00],
    "Latin, extended": [0x01, 0x02],
    "Greek": [0x03, 0x1F],
    "Cyrillic": [0x04],
    "Hebrew": [0x05],
    "Arabic": [0x06],
    "Devanagari, Bengali": [0x09],
    "Gurmukhi, Gujarati": [0x0A],
    "Tamil": [0x0B],
    "Telugu, Kannada": [0x0C],
    "Malayalam": [0x0D],
    "Thai": [0x0E],
    "Georgian": [0x10],
    "Vietnamese": [0x1E],
    "symbols": range(0x20, 0x2C),
    "kana": [0x30],
    "Han": [*range(0x4E, 0xA0), 0xFF],  # and full-width punctuation
    "Hangul": range(0xAC, 0xD8),
    "emoji": range(0xD8, 0xE0),  # each half of the pair
}

# Hundredths of a token for a byte of the row's kind followed by one of the column's, in the order above.
# Printed by `python -m bench.token_estimate --fit`.
PAIR_COSTS = bytes([
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # lead
      1,   1,   1,  94,  28,   1,   1,   1,   1,   1,   1,   1,   1,   1,   5, 100,  # space
    102, 179,   1,  18,  93,  71,  85, 159,  77,  49,   9,  72,  79, 170, 105, 100,  # newline
     31, 168, 101, 104,  66, 233, 115, 182,  85, 188,  90,  51, 255,  66,  22, 100,  # digit
     98,  95,   1, 138,  26,  53,  91,  25,  32,  50, 106,  35,   1,  46,  21, 100,  # mark
      1,  82,  78, 255, 120,   6,  11,   9,   6,  13,  79,   1,  78,  47,  30, 100,  # capital
    152, 100, 124,   5,  49,  40,  26,   1,  45,  31,   1,   1,   5,   1,  90, 100,  # an
     15,  94, 130,  17,  26,  20,  42,  10,  22,   6,   3,   1,  89,  17,  47, 100,  # ltu
     63,  67,  17,  99,  54,   3,   3,   5, 101,  89,   2,   2,  62,   5,  13, 100,  # eo
      1, 162, 139,  10,  27, 203,   1,   1,   5,  54,   1,   1,   7,   1,  95, 100,  # i
      1,   1, 136, 112,  86,  26,   1,   4,   1,  12,   4,  26,   1,  10,  74, 100,  # cy
      1,  54,  92, 255,   6,   1,  10,  36,   1,   3,  13,  14,  15,  24,  49, 100,  # hr
    118,  67,  88,  49,  49,  25, 115, 157,  61,  15, 255,   5, 242,  64, 109, 100,  # jkvz
     13,  29,  33, 154,  48,  28,  15,  13,  22,  19,  55,   8,  27,  35,  23, 100,  # bdfgmpqswx
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # dear
     11,  41, 168,  49,  58,  11,   1,   1,  12,   1,   1,  56,  38,  50,  94,   2,  # tail
])  # fmt: skip
# The same for a character of each script.
SCRIPT_COSTS = [100, 97, 18, 85, 16, 22, 26, 93, 163, 101, 150, 127, 40, 89, 1, 132, 45, 47, 1, 60]

_SCRIPT_OF_BLOCK = bytes(
    next((n for n, blocks in enumerate(SCRIPTS.values()) if block in blocks), 0) for block in range(256)
)
_COST_OF_SCRIPT = bytes(SCRIPT_COSTS).ljust(256)
_ASCII = bytes(range(128))
_HEX_DIGIT_OF_BYTE = bytes(
    b"0123456789abcdef"[next((n for n, members in enumerate(KINDS.values()) if byte in members), 0)]
    for byte in range(256)
)
_CHARACTERS_AT_ONCE = 65_536
_COSTS_AT_ONCE = 256  # their sum stays below Adler-32's modulus


def estimate_text(text: str) -> int:
    hundredths = 0
    for start in range(0, len(text), _CHARACTERS_AT_ONCE):
        checkpoint()
        encoded = text[start : start + _CHARACTERS_AT_ONCE].encode(errors="surrogatepass")
        hundredths += _sum(neighbour_pairs(encoded).translate(PAIR_COSTS))
        if not encoded.isascii():
            hundredths += _sum(scripts(encoded).translate(_COST_OF_SCRIPT))
    return -(-hundredths // 100)


def neighbour_pairs(encoded: bytes) -> bytes:
    """A byte for each byte given: 16 times the kind before it, plus its own. Not in the order of the text."""
    # With each kind written as a hex digit, decoding hex packs two neighbours into one byte.
    digits = (b"\n" + encoded).translate(_HEX_DIGIT_OF_BYTE)
    even, odd = digits[: len(digits) // 2 * 2], digits[1 : 1 + len(encoded) // 2 * 2]
    return binascii.unhexlify(even) + binascii.unhexlify(odd)


def scripts(encoded: bytes) -> bytes:
    """The number of the script of each character beyond ASCII."""
    beyond = encoded.translate(None, _ASCII).decode(errors="surrogatepass")
    return beyond.encode("utf-16-be", "surrogatepass")[::2].translate(_SCRIPT_OF_BLOCK)


def _sum(costs: bytes) -> int:
    """`sum(costs)`, several times faster: the low half of an Adler-32 checksum is the sum of the bytes."""
    starts = range(0, len(costs), _COSTS_AT_ONCE)
    return sum([zlib.adler32(costs[start : start + _COSTS_AT_ONCE], 0) & 0xFFFF for start in starts])
