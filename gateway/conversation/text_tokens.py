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
    **{group: group.encode() for group in ("an", "ou", "e", "i", "cfwy", "ht", "k", "bdgjlmpqrsvxz")},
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
      1,   1,  18,  54,  12,   1,   1,   1,   1,   1,   1,   1,   1,   1,   3, 100,  # space
    142, 198,   1,  52, 198,  92, 171,  89,  74,  49,  26, 150,  56, 156,  57, 100,  # newline
     53, 123,  79, 106,  76, 255,  81,  79, 105, 132,  63, 140, 132, 127,  41, 100,  # digit
     63,  89,   1, 122,  21,  45, 101,  18,  43,  14,  45,  80,  14,  26,  29, 100,  # mark
      1,  59,  48, 213, 124,   6,  14,   4,   5,   7,  35,   1,  87,  36,  54, 100,  # capital
    151,  87,  89,  50,  85,  81,  20,  35,  19,  42,   2,   1,  12,   1,  92, 100,  # an
     38,  62, 153,  71, 149,  54,   1,   1,  28,  16,   2,   2,  67,   2,  98, 100,  # ou
     36,  86,  49,  79,  68,   8,  10,  23, 255, 118,   4,  23,  44,   6,  47, 100,  # e
      1, 185, 118,  70,  78, 193,   1,   1,  72,  57,   1,   1,  57,   1,  98, 100,  # i
      1,  13,  78,  78,  53,  30,   3,   1,   4,  11,  27,   2,   1,  16,  68, 100,  # cfwy
      1,  83,  59,  45,  72,  14,  29,   7,  10,   5,  11,   1,  72,  16,  86, 100,  # ht
    120,  83,  83, 130,  70,  40,  88, 255,  23,   9, 255,   1, 252, 129, 101, 100,  # k
     13,  43,  44, 142,  38,  48,  27,  29,   7,  13,  42,   7,  42,  40,  55, 100,  # bdgjlmpqrsvxz
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # dear
     12,  23, 239,  55, 163,  13,   1,   1, 196,   1,   1,  80, 154,  78,  92,   4,  # tail
])  # fmt: skip
# The same for a character of each script.
SCRIPT_COSTS = [100, 99, 18, 84, 16, 24, 27, 91, 160, 98, 147, 127, 37, 84, 1, 53, 42, 45, 4, 55]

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
    return max((hundredths + 50) // 100, 1) if text else 0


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
