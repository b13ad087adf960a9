"""Phone, card, account and national numbers: the forms in which they are written.

A form that is distinctive needs only its check. A plain run of digits needs a label as well, because
one in ten timestamps and row ids passes any check digit.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway.privacy import checks
from gateway.privacy.folding import ESCAPE
from gateway.privacy.rule import Rule

_PHONE = (
    "phone|telephone|cellphone|tel|mobile|cell|fax|call|whatsapp|telefone|fone|celular"
    "|전화|휴대폰|핸드폰|연락처|電話|携帯|連絡先"
)
_CARD = "card|creditcard|cc[ _-]?num(?:ber)?|visa|mastercard|amex|cartão|cartao|카드|カ[ー-]ド"
_RRN = "rrn|resident|jumin|주민|외국인 ?등록"
_MY_NUMBER = "my[ _-]?number|マイナンバ|個人番号"
_SSN = "ssn|social[ _-]?security|itin"

_IBAN_COUNTRY = (
    "A[DELTZ]|B[AEGHIRY]|C[HRYZ]|D[EJKO]|E[EGS]|F[IKOR]|G[BEILRT]|H[NRU]|I[ELQST]|JO|K[WZ]|L[BCITUVY]"
    "|M[CDEKNRTU]|N[ILO]|OM|P[KLST]|QA|R[OSU]|S[ACDEIKMOTV]|T[LNR]|UA|V[AG]|XK|YE"
)

# What makes digits part of a word, a decimal, a version or a UUID. An x starts a phone's extension.
_JOINED_BEFORE = re.compile(r"(?<=[A-Za-z0-9])|(?<=\d\.)|(?<=[0-9a-f]-)(?<![g-z].-)(?<![g-z]..-)")
_JOINED_AFTER = re.compile(r"(?!x\d|ext)[A-Za-z0-9]|\.\d|-\d|-[0-9a-f]{4}")
_IN_A_TABLE = re.compile(r"(?<=\b\d{4} )|.{14} \d{4}\b")


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not (_JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end))


def _outside_a_table(text: str, start: int, end: int) -> bool:
    return _stands_alone(text, start, end) and not _IN_A_TABLE.match(text, start)


def _group_by_group(candidate: str) -> Iterator[int]:
    length = len(candidate)
    while length > 8:
        yield length
        length = candidate.rfind(" ", 0, length)


def _form(kind: str, shape: str, is_valid: Callable[[str], bool] = bool, labels: str = "") -> Rule:
    pattern = rf"(?:^|\D|{ESCAPE})({shape})(?:\D|$)"
    return Rule(kind, pattern, _stands_alone, is_valid, labels, essence=checks.digits)


def _open_ended(rule: Rule) -> Rule:
    return replace(rule, lengths=_group_by_group)


def _groups(separators: str, *sizes: str) -> str:
    """Groups of digits, with the same separator throughout."""
    return "|".join(f"[{separator}]".join(rf"\d{{{size}}}" for size in sizes) for separator in separators)


_CARD_IN_GROUPS = "|".join(
    (
        _groups(" -", "4", "4", "4", "4", "3"),
        _groups(" -.", "4", "4", "4", "4"),
        _groups(" -", "4", "6", "4,5"),
    )
)
_US_PHONE = r"(?:1[ -]?)?\([2-9]\d\d\) ?\d{3}[ .-]\d{4}|(?:1[.-])?[2-9]\d\d(?:-\d{3}-|\.\d{3}\.)\d{4}"
_BRAZILIAN_PHONE = r"\(0?[1-9]{2}\) ?(?:9[ .]?)?\d{4}[ -]?\d{4}|[1-9]{2}[ -](?:9 ?\d|[2-5])\d{3}-\d{4}"
_KOREAN_OR_JAPANESE_PHONE = (
    r"0[1-9]\d{0,3}-\d{1,4}-\d{3,4}|\(?0[1-9]\d{0,3}\) ?\d{1,4}-\d{4}|0[1-9]\d{0,3}\(\d{1,4}\)\d{4}"
    r"|0[1-9]\d?(?: \d{3,4} |\.\d{3,4}\.)\d{4}|0(?:10[2-9]|[789]0[1-9])\d{7}"
)

RULES = (
    _open_ended(_form("card", _CARD_IN_GROUPS, checks.is_branded_card)),
    _form("card", r"[2-6]\d{15}|3\d{13,14}", checks.is_branded_card),
    _open_ended(_form("card", rf"\d{{13,19}}|{_CARD_IN_GROUPS}", checks.is_any_card, _CARD)),
    _open_ended(
        _form(
            "iban",
            rf"(?:{_IBAN_COUNTRY})\d\d(?: ?[A-Z0-9]{{4}}){{2,7}}(?: ?[A-Z0-9]{{1,3}})?",
            checks.is_iban,
        )
    ),
    _form("iban", r"[A-Za-z]{2}\d\d[A-Za-z]{0,4}\d{8,}[A-Za-z0-9]{0,14}", checks.is_iban, "iban"),
    _form("cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d|\d{9}-\d\d", checks.is_cpf),
    _form("cpf", r"\d{3}[. ]?\d{3}[. ]?\d{3}[-. ]?\d\d", labels="cpf"),
    _form("cnpj", r"[0-9A-Z]{2}\.[0-9A-Z]{3}\.[0-9A-Z]{3}\\?/[0-9A-Z]{4}-\d\d", checks.is_cnpj),
    _form("cnpj", r"\d\d\.?\d{3}\.?\d{3}/?\d{4}-?\d\d", labels="cnpj"),
    _form("kr_rrn", r"\d{6}(?:-| - )[1-8]\d{6}", checks.is_resident_number),
    _form("kr_rrn", r"\d{6}[ -]?\d{7}", checks.is_resident_number, _RRN),
    replace(_form("jp_my_number", _groups(" -", "4", "4", "4"), checks.is_my_number), fits=_outside_a_table),
    _form("jp_my_number", r"\d{4}[ -]?\d{4}[ -]?\d{4}", labels=_MY_NUMBER),
    _form("us_ssn", r"\d{3}-\d\d-\d{4}", checks.is_ssn),
    _form("us_ssn", r"\d{3}[ -]?\d\d[ -]?\d{4}", labels=_SSN),
    _open_ended(_form("phone", r"\+[1-9](?:(?:[ .-]| ?\(|\)[ -]?)?\d){7,15}", checks.is_international_phone)),
    _form("phone", _US_PHONE),
    _form("phone", f"{_BRAZILIAN_PHONE}|{_KOREAN_OR_JAPANESE_PHONE}", checks.is_national_phone),
    _form("phone", r"\(?\d{2,4}\)?[ .-]?\d{3,5}[ .-]?\d{4}", checks.is_national_phone, _PHONE),
)
