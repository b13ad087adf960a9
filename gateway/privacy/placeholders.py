"""The placeholders of one request, such as EMAIL_3f9a1c07be52: a kind, and a keyed hash as its tag.

Letters, digits and underscores need no escaping in JSON, a regular expression, a shell or a URL.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import count

_TAG_LENGTH = 12
TAG = f"_[0-9a-f]{{{_TAG_LENGTH}}}"
_TAG = re.compile(TAG)


class Placeholders:
    def __init__(self, key: bytes) -> None:
        self._hash = hashlib.blake2b(key=key, digest_size=_TAG_LENGTH // 2)
        self._values: dict[str, str] = {}  # by placeholder
        self._issued: dict[str, str] = {}  # placeholders, by tag
        self._reserved: set[str] = set()
        self._by_stem: dict[str, list[str]] = {}
        self._stem_prefixes: set[str] = set()
        self.initials: set[str] = set()
        self.longest = 0

    def issue(self, kind: str, value: str) -> str:
        """Return the value's placeholder. If its tag is taken, the later comer gets another."""
        attempts = count()
        while True:
            keyed = self._hash.copy()
            keyed.update(f"{kind} {next(attempts)} {value}".encode(errors="surrogatepass"))
            tag = keyed.hexdigest()
            placeholder = f"{kind.upper()}_{tag}"
            if self._values.get(placeholder) == value:
                return placeholder
            if tag not in self._issued and tag not in self._reserved:
                self._issued[tag], self._values[placeholder] = placeholder, value
                self._index(placeholder)
                return placeholder

    def protect(self, tag: str) -> str:
        """Return what to send for a tag in the client's own text, so that it comes back as it was."""
        if tag in self._issued:
            return self.issue("text", tag)
        self._reserved.add(tag)
        return tag

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and value of each issued placeholder in the text."""
        for tag in _TAG.finditer(text):
            placeholder = self._issued.get(tag[0][1:])
            if placeholder and text.endswith(placeholder, 0, tag.end()):
                yield tag.end() - len(placeholder), tag.end(), self._values[placeholder]

    def any_starts_with(self, text: str) -> bool:
        if text in self._stem_prefixes:
            return True
        return any(placeholder.startswith(text) for placeholder in self._by_stem.get(_stem(text), ()))

    def _index(self, placeholder: str) -> None:
        stem = _stem(placeholder)
        if stem not in self._by_stem:
            self._by_stem[stem] = []
            self._stem_prefixes.update(stem[:length] for length in range(1, len(stem)))
            self.initials.add(stem[0])
            self.longest = max(self.longest, len(placeholder))
        self._by_stem[stem].append(placeholder)


def _stem(placeholder: str) -> str:
    """The kind and the start of the tag: few placeholders share one, however many there are."""
    return placeholder[: placeholder.rfind("_") + 4]
