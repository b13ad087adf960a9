"""Tool ids as the Messages API takes them, whichever back end made them."""

import hashlib
import re

_VALID = re.compile(r"[A-Za-z0-9_-]{1,128}")


class CallIds:
    """An id depends only on the calls before it, so it is the same in every turn."""

    def __init__(self) -> None:
        self._latest: dict[str, str] = {}  # by the client's id, which may repeat
        self._used: set[str] = set()

    def of_call(self, id: str) -> str:
        fitted = id
        if id in self._used or not _VALID.fullmatch(id):
            fitted = f"toolu_{hashlib.sha256(f'{len(self._used)} {id}'.encode()).hexdigest()[:24]}"
        self._used.add(fitted)
        self._latest[id] = fitted
        return fitted

    def of_result(self, id: str) -> str:
        return self._latest.get(id, id)
