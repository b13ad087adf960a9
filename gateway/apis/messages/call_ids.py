"""Tool ids as the Messages API takes them, whichever back end made them."""

import hashlib
import re

from gateway.apis.base import BackendRequest

_VALID = re.compile(r"[A-Za-z0-9_-]{1,128}")


def new_id(sent: BackendRequest, id: str) -> str:
    """It depends only on the calls before it, so it is the same in every turn."""
    fitted, used = id, sent.call_ids
    if id in used or not _VALID.fullmatch(id):
        fitted = f"toolu_{hashlib.sha256(f'{len(used)} {id}'.encode()).hexdigest()[:24]}"
    used[fitted] = id
    return fitted
