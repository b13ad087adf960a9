"""Finds the error in a body that came with status 200 and holds no answer, whatever its shape."""

import re
from typing import Any

from gateway import jsontext
from gateway.errors import BackendErrorResponse

_WORDS = re.compile(r"(?:status|err|error|ret)?(?:msg|message)|errors?|detail|reason|description")
_CODE = re.compile(r"(?:status|err|error|ret)?code|status|errno|ret")
_FAILURE = re.compile(r"err|fail|exception", re.IGNORECASE)
_DEEPEST, _WIDEST = 3, 32


def find(value: Any, *, is_sure: bool = False, depth: int = 0) -> BackendErrorResponse | None:
    """`is_sure` says that the body is known to be a failure, so that any words in it will do."""
    if isinstance(value, list):
        value = {str(at): item for at, item in enumerate(value[:_WIDEST])}
    if not isinstance(value, dict) or depth > _DEEPEST or len(value) > _WIDEST:
        return None
    fields = {
        re.sub(r"[-_]", "", name[:40].lower()): each for name, each in value.items() if each is not None
    }
    code = next((each for name, each in fields.items() if _CODE.fullmatch(name) and _is_bad(each)), None)
    is_sure |= (
        bool(code) or fields.get("success") is False or "error" in (fields.get("type"), fields.get("object"))
    )
    for name, each in fields.items():
        is_failure = is_sure or bool(_FAILURE.search(name))
        if (
            is_failure
            and _WORDS.fullmatch(name)
            and isinstance(each, str)
            and each not in ("", "ok", "success")
        ):
            return BackendErrorResponse(jsontext.encode({"error": {"message": each, "code": code}}))
        if isinstance(each, list) and each and isinstance(each[0], str):
            each = {"message": each[0]}
        if inner := find(each, is_sure=is_failure, depth=depth + 1):
            return inner
    return None


def _is_bad(code: Any) -> bool:
    if isinstance(code, str) and not code.isdecimal():
        return bool(_FAILURE.search(code))
    return isinstance(code, int | str) and str(code).strip("0") not in ("", "2", "True", "False")
