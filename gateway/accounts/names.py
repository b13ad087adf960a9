"""The names of organisations, and other text that is stored as one line."""

import hashlib
import re
import unicodedata
from uuid import UUID

LONGEST_NAME = 200

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_DIGEST_AT_END = re.compile(r"#[0-9a-f]{32}\Z")


def is_one_line(text: str) -> bool:
    return len(text) <= LONGEST_NAME and not _UNPRINTABLE.search(text)


def printable(text: str, longest: int) -> str:
    """Cut to length, and without what a database or a terminal would trip over."""
    return _UNPRINTABLE.sub("\ufffd", text[:longest])


def storable(text: str) -> str:
    """The text itself, or its start and a digest if it is unfit to show. Different texts stay different."""
    # Text that ends like a digest gets one too, or it could pose as another.
    if is_one_line(text) and text == text.strip() and not _DIGEST_AT_END.search(text):
        return text
    return digested(text)


def digested(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{printable(text, 60).strip()} #{digest}".lstrip()


def as_text(name: object) -> str:
    """Other types are refused, because nothing says that their str() tells two tenants apart."""
    if isinstance(name, str):
        return str.__str__(name)  # the value, also of an Enum
    if isinstance(name, int) and not isinstance(name, bool):
        return str(int(name))
    if isinstance(name, UUID):
        return str(name)
    raise TypeError(f"An organisation's name is a str, an int or a UUID, not {type(name).__name__}.")


def fold(name: str) -> str:
    """The same for names that differ only in case, spacing, Unicode form or invisible characters."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible.casefold()).split())


def search_form(name: str) -> str:
    """Folded, and without accents."""
    letters = unicodedata.normalize("NFD", fold(printable(name.strip(), LONGEST_NAME)))
    return "".join(c for c in letters if not unicodedata.combining(c))[:LONGEST_NAME]
