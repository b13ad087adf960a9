"""Estimate the tokens in a text without a tokenizer, and without a Python step for each character.

Every UTF-8 byte is one of sixteen kinds. A token is more likely to end between some kinds (a letter, then
a space) than between others (two letters), so the estimate is a sum over all pairs of neighbours.
"""

import binascii
import string
import zlib

KINDS = {
    "other": b"",  # whatever is not listed: the first bytes of Greek, Arabic, Indic scripts, Thai, ...
    "space": b" \t",
    "newline": bytes([*range(0x09), *range(0x0A, 0x20), 0x7F]),  # and the other control characters
    "digit": string.digits.encode(),
    "mark": string.punctuation.encode(),
    "capital": string.ascii_uppercase.encode(),
    # Three kinds of letters tell English, whose words are mostly one token, from its neighbours.
    "aou": b"aou",
    "fhtwy": b"fhtwy",
    "letter": b"bcdegijklmnpqrsvxz",
    "accent": bytes(range(0xC2, 0xCE)),
    "cyrillic": bytes(range(0xD0, 0xD4)),
    "kana": b"\xe3",
    "han": bytes([*range(0xE4, 0xEA), 0xEF]),  # and full-width punctuation
    "hangul": bytes(range(0xEA, 0xEE)),
    "symbol": bytes([0xE2, *range(0xF0, 0xF5)]),
    "tail": bytes(range(0x80, 0xC0)),  # the later bytes of any character
}

# Hundredths of a token for a byte of the row's kind followed by one of the column's, in the order above.
# Printed by `python -m bench.token_estimate --fit`.
PAIR_COSTS = bytes.fromhex("19" * 256)

_HEX_DIGIT_OF_BYTE = bytes(
    b"0123456789abcdef"[next((n for n, members in enumerate(KINDS.values()) if byte in members), 0)]
    for byte in range(256)
)
_CHARACTERS_AT_ONCE = 65_536
_COSTS_AT_ONCE = 256  # their sum stays below Adler-32's modulus


def estimate_text(text: str) -> int:
    hundredths = 0
    for start in range(0, len(text), _CHARACTERS_AT_ONCE):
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
