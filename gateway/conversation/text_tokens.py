"""Estimate the tokens in a text without a tokenizer, and without a Python step for each character.

Every UTF-8 byte is one of sixteen kinds. A token is more likely to end between some kinds (a letter, then
a space) than between others (two letters), so the estimate is a sum over all pairs of neighbours.
"""

import binascii
import string
import zlib

from gateway.concurrency.fairness import checkpoint

KINDS = {
    "other": b"",  # whatever is not listed: the first bytes of Greek, Hebrew, Arabic, ...
    "space": b" \t",
    "newline": bytes([*range(0x09), *range(0x0A, 0x20), 0x7F]),  # and the other control characters
    "digit": string.digits.encode(),
    "mark": string.punctuation.encode(),
    "capital": string.ascii_uppercase.encode(),
    # Three kinds of letters tell English, whose words are mostly one token, from its neighbours.
    "aou": b"aou",
    "fhtwy": b"fhtwy",
    "letter": b"bcdegijklmnpqrsvxz",
    "accent": bytes([*range(0xC2, 0xCE), 0xE1]),
    "cyrillic": bytes(range(0xD0, 0xD4)),
    "kana": b"\xe3",
    "han": bytes([*range(0xE4, 0xEA), 0xEF]),  # and full-width punctuation
    "hangul": bytes(range(0xEA, 0xEE)),
    "symbol": bytes([0xE0, 0xE2, *range(0xF0, 0xF5)]),  # and Indic scripts and Thai, at a like price
    "tail": bytes(range(0x80, 0xC0)),  # the later bytes of any character
}

# Hundredths of a token for a byte of the row's kind followed by one of the column's, in the order above.
# Printed by `python -m bench.token_estimate --fit`.
PAIR_COSTS = bytes([
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # other
      1,   1,   2, 118,   9,   1,   1,   1,   1,   1,   1,  83,  24,   1,   1, 100,  # space
     97, 170,   1,  54,  80,  78,  57,  61,  75,  73, 101,  45,  80, 143, 255, 100,  # newline
    101, 121,  87,  96,  99, 255,  98, 107, 132, 100, 100,  99,  96,  60,  92, 100,  # digit
     76, 105,   1, 120,  14,  86, 111,  94,  57,  95,  77, 128, 118,  61,  85, 100,  # mark
     93,  78,  79, 208,  97,  11,   7,  10,  11,  84, 100,  90,  91,  71, 101, 100,  # capital
    100, 128, 117,  58, 192, 102,   2,   1,   1, 105, 100, 101,  99,  97, 100, 100,  # aou
    100,  65, 112,  85,  67,  58,   7,   1,   5,  94, 100,  99,  97,  86,  86, 100,  # fhtwy
     95,  88,  69, 108,  90,  80,   8,   2,   4,  76, 100, 104,  90,  61,  79, 100,  # letter
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # accent
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # cyrillic
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # kana
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # han
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   2,  # hangul
    100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100,   1,  # symbol
     25, 117,  81,  91,  87, 118,  20,  45,  62,  14,  17,  53,  56,  57, 104,   5,  # tail
])  # fmt: skip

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
    return -(-hundredths // 100)


def neighbour_pairs(encoded: bytes) -> bytes:
    """A byte for each byte given: 16 times the kind before it, plus its own. Not in the order of the text."""
    # With each kind written as a hex digit, decoding hex packs two neighbours into one byte.
    digits = (b"\n" + encoded).translate(_HEX_DIGIT_OF_BYTE)
    even, odd = digits[: len(digits) // 2 * 2], digits[1 : 1 + len(encoded) // 2 * 2]
    return binascii.unhexlify(even) + binascii.unhexlify(odd)


def _sum(costs: bytes) -> int:
    """`sum(costs)`, several times faster: the low half of an Adler-32 checksum is the sum of the bytes."""
    starts = range(0, len(costs), _COSTS_AT_ONCE)
    return sum([zlib.adler32(costs[start : start + _COSTS_AT_ONCE], 0) & 0xFFFF for start in starts])
