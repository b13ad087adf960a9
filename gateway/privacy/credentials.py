"""Whether a name announces a secret, and whether a value is one rather than code, a template or prose."""

import re
from enum import IntEnum

from cachetools.func import lru_cache

FOREIGN = "senha|contraseña|passwort|kennwort|пароль|비밀번호|パスワード|密码"
# Every name that can announce a secret holds one of these, in lower case.
STEMS = f"pass|pw|secret|token|key|auth|credential|salt|psk|sig|session|webhook|{FOREIGN}"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ASIDES = "(?:_(?:prod|production|dev|staging|test|local|old|new|value|plain|raw|base|b|data|str|hex))*"
_PASSWORD = re.compile(
    rf"(?:pass_?(?:word|wd|phrase|code)|secret|(?:db|user|admin|root|smtp|mail|require|store|key|ftp|sql|redis"
    rf"|proxy|auth|bind|ssh)_?(?:pass|pwd?)|(?:api|secret|secret_access|encryption|signing|master|license)_?key"
    rf"|(?:api|auth|access|refresh|bot)_?token|(?:^|_)(?:pwd|psk)){_ASIDES}\Z"
)
_TOKEN = re.compile(
    r"pass_?(?:word|wd|phrase)|secret|token|credential|(?:api|access|private|app)_?key"
    rf"|(?:^|_)(?:pass|pwd?|auth|authorization|salt|sig|signature|session(?:_?id)?|webhook){_ASIDES}\Z"
    r"|(?:auth|account|client|shared|subscription|service|admin|hmac|jwt|aes|crypt|crypto|session|sign|cookie"
    rf"|deploy|write|server|rest|storage|security|consumer|functions|application|private|priv)_?key{_ASIDES}\Z"
)
_ABOUT_A_SECRET = re.compile(
    r"(?:^|_)(?:url|uri|endpoint|file|filename|path|dir|name|id|type|field|label|length|size|count|prefix|header"
    r"|regex|re|pattern|format|algorithm|method|class|version|ref|arn|expiry|expires|at|ttl|timeout|env|var"
    r"|tokens|hashers?|policy|hint|error|message)\Z"
    r"|(?:^|_)(?:tokeniz|public|publishable|(?:next|page|continuation|pad|eos|bos|unk)_(?:page_)?token)"
    r"|^(?:is|has|use|no|show|hide|ask|invalid|wrong|missing|forgot|reset|change|enter|err?)_|(?:^|_)err?_"
)

_TEMPLATE = r"(?:\$[{(]|[#%]\{|\{[{$]|<%=?)"
_STAND_IN = re.compile(
    # A template. A generated password may hold its first characters too, but no name after them.
    rf"\A\W?{_TEMPLATE}|{_TEMPLATE}(?:\Z| |[A-Za-z_][\w.:-]+(?:[ }})(\[]|\Z))"
    r"|<[a-z_-]{3,}>|%\(\w+\)|\{[\w.\[\]()]*\}\Z|\A\{[\w.]*\}|\A%s\W"
    # A variable, or something else from code.
    r"|\A'?\$\w+(?:[\[{]|->|:\$|[\\']\Z)"
    r"|\A(?:\$[A-Z_]+\d?|\$[a-z_]+|\$\d|\$env:\w+|%\w+%?|@[A-Za-z_.]+@|&'\w|0x[0-9a-f]{2,16}|RFC\d+\.?)\Z"
    # A blank to fill in, or one of our placeholders.
    r"|\A(?:<[^<>]*>|<[a-z_-]+|\[[A-Za-z_ ]*\]|__[A-Z_]+__|[xX*•.…#?_-]+|\w{0,8}(?:\.\.\.|…))\Z"
    r"|\A(?i:your|insert|replace)[ _-]|[A-Z]_[0-9a-f]{12}\Z"
    # A regular expression.
    r"|\[(?:a-[fz]|A-[FZ]|0-9|\^)|\\[dsw][+*)]|\(\?[:=!P]"
)
_LOCATION = re.compile(
    r"(?:\.{0,2}|~)/(?:[a-z_.-]+|v\d)(?:/[\w.{}-]*)*\Z|(?:\w*\]\()?[a-z+]+://|arn:|unix:|[A-Z]:\\"
    r"|[\w.-]*/[\w./-]+\.[a-z]{2,4}\Z"
)
_NAMES = re.compile(
    r"[_$@]*(?:(?:[A-Z]?[a-z]{2,}+|O[nfr]|I[nsd]|To|By|Up|A[ts]|No|[A-Z]{2,}(?![a-z]))"
    r"(?:\d{1,3}(?!\d))?+[_.:/ -]*+"
    r"|[a-zA-Z]?\d{0,3}(?:[_.]|(?<=_.)\Z)|[a-zA-Z](?=[A-Z][a-z]{2}))++"
)
_LETTERS = re.compile(r"[^\W\d]+(?:[ .-][^\W\d]+)*")
_LETTER, _DIGIT = re.compile("[A-Za-z]"), re.compile("[0-9]")
_CHOSEN_TOKEN = re.compile(r"(?=.*\d)(?![A-Z\d]+_[A-Z\d_]+\Z)[\w-]{12,}")  # dev-token-123, but no CONSTANT_2
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]++(?:[A-Z][a-z]++)++\$?\d?")
_CODE_PUNCTUATION = re.compile(r"[()<>{}=:|]+")
_ALPHABET = re.compile("(?i)abcde|aabbcc|01234")
_RANDOM_TURN = re.compile(r"\d[A-Za-z]")
_CASE_CHANGE = re.compile("[a-z][A-Z]")
_SUBJECT = re.compile(rf"(?i)pass|pwd|secret|token|key(?!board)|auth|credential|{FOREIGN}")
_IS_FOREIGN = re.compile(rf"(?i)(?:{FOREIGN})\Z")


class Promise(IntEnum):
    """What a name says of its value."""

    NOTHING = 0
    KEY = 1  # a name such as `key`, which mostly holds no secret: the value must be long and random
    TOKEN = 2  # a secret if the value looks generated
    PASSWORD = 3  # a secret, whatever it looks like


@lru_cache(4096)
def promise_of(name: str) -> Promise:
    if _IS_FOREIGN.search(name):
        return Promise.PASSWORD
    words = "_".join(_WORDS.findall(name)).lower()
    if _ABOUT_A_SECRET.search(words) and not words.endswith(("session_id", "secret_id")):
        return Promise.NOTHING
    is_variable = name.isupper() and "_" in name
    if _PASSWORD.search(words) or (is_variable and words.endswith(("_pass", "_pw"))):
        return Promise.PASSWORD
    if _TOKEN.search(words) or (is_variable and words.endswith("_key")):
        return Promise.TOKEN
    return Promise.KEY if words.endswith("key") else Promise.NOTHING


def is_stand_in(value: str) -> bool:
    """Whether this refers to a secret that is kept elsewhere, or shows where one would go."""
    return bool(_STAND_IN.search(value) or _LOCATION.match(value))


def is_wording(value: str) -> bool:
    """Whether this is made of words, as a variable's name or a phrase is."""
    if len(value) >= 12 and len(_CASE_CHANGE.findall(value)) * 4 > len(value):
        return False
    return bool(
        _NAMES.fullmatch(value) or ((len(value) < 4 or not value.isascii()) and _LETTERS.fullmatch(value))
    )


def is_camel_case(value: str) -> bool:
    return bool(_CAMEL_CASE.fullmatch(value))


def speaks_of_secrets(value: str) -> bool:
    return bool(_SUBJECT.search(value))


def looks_generated(value: str, shortest: int = 8) -> bool:
    if (
        len(value) < shortest
        or " " in value
        or not _LETTER.search(value)
        or (value[:2] == "0x" and len(value) < 20)
    ):
        return False
    if is_wording(value):
        return False
    return bool(_DIGIT.search(value)) or (len(value) >= 16 and len(_CASE_CHANGE.findall(value)) > 2)


def looks_random(value: str) -> bool:
    """Whether this needs no name to be taken for a secret. A hash does: its letters have one case."""
    is_mixed = len(_CASE_CHANGE.findall(value)) > 2 and len(_RANDOM_TURN.findall(value)) > 1
    return is_mixed and looks_generated(value) and not _ALPHABET.search(value)


def is_distinctive(value: str) -> bool:
    """Whether the value can be masked wherever it turns up, without taking ordinary words with it."""
    if len(value) < 8 or value.isdigit():
        return len(value) >= 12
    if _CODE_PUNCTUATION.search(value) and is_wording(_CODE_PUNCTUATION.sub("_", value)):
        return False
    if is_camel_case(value) and is_wording(value):
        return False
    return (
        not is_wording(value)
        or (len(value) >= 20 and value.islower() and not {"_", "."} & set(value))
        or (len(value) >= 10 and bool(_DIGIT.search(value)))
    )


def is_secret(value: str, promise: Promise) -> bool:
    """For a value that is known to be a literal."""
    if promise is Promise.PASSWORD:
        is_phrase = " " in value and (speaks_of_secrets(value) or value[0] == " " or value[-1] in " .:!?…")
        return len(value) > 2 and not is_phrase and any(map(str.isalnum, value)) and not is_stand_in(value)
    if promise is Promise.TOKEN:
        is_chosen = bool(_CHOSEN_TOKEN.fullmatch(value))
        return (is_chosen or looks_generated(value)) and not is_stand_in(value)
    is_key = promise is Promise.KEY and looks_generated(value, 24) and re.fullmatch(r"[\w+/=-]+", value)
    return bool(is_key) and not is_stand_in(value)
