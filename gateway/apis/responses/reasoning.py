"""Reasoning items on their way to a client and back, so that each reaches only a back end that can read it.

A client's `encrypted_content` holds a signature that the gateway made, which names its issuer, or the value
of the only Responses back end, as it came.
"""

from gateway.apis.base import BackendRequest, EncodeOptions
from gateway.conversation import signature
from gateway.conversation.signature import OpaqueState
from gateway.jsontext import Json

REFUSED = "reasoning_items"  # as in EncodeOptions.unsupported

_ANY_ISSUER = "responses"  # for a provider's own value, which does not say whose it is
_SHOWN_CHARACTERS_PER_TOKEN, _ENVELOPE_BYTES = 4, 650


def signature_of(id: object, encrypted: str | None) -> str | None:
    """A client's `encrypted_content` as a thinking block's signature."""
    if not encrypted or signature.is_ours(encrypted):
        return encrypted or None
    return _sign(_ANY_ISSUER, id, encrypted)


def sign(options: EncodeOptions, id: object, encrypted: str | None) -> str:
    """Without `encrypted`, it says that the back end takes its reasoning back as plain text."""
    return _sign(_issuer(options), id, encrypted)


def item_for(sent: BackendRequest, signed: str | None, text: str) -> Json | None:
    """The input item for a thinking block, if this back end can read it. A client may have forged it."""
    options = sent.options
    if REFUSED in options.unsupported:
        sent.left_out.add(REFUSED)
        return None
    details = signature.read(signed, _issuer(options)).details or signature.read(signed, _ANY_ISSUER).details
    match details:
        case [{"encrypted_content": str(encrypted)} as item]:
            summary = [{"type": "summary_text", "text": text}] if text else []
            id = {"id": item["id"]} if isinstance(item.get("id"), str) else {}
            return {"type": "reasoning", **id, "summary": summary, "encrypted_content": encrypted}
        case [_]:
            return plain_item(options, text)
    return None


def plain_item(options: EncodeOptions, text: str) -> Json | None:
    """Its id is never the client's: without encrypted content, an id names something stored."""
    if not text or REFUSED in options.unsupported or options.backend.profile.reasoning_hidden:
        return None
    content = [{"type": "reasoning_text", "text": text}]
    return {"type": "reasoning", "id": "rs_0", "summary": [], "content": content}


def hidden_tokens(encrypted: str) -> int:
    """About how much reasoning it holds, to judge by the length of its base64."""
    return max(len(encrypted) * 3 // 4 - _ENVELOPE_BYTES, 0) // _SHOWN_CHARACTERS_PER_TOKEN


def _issuer(options: EncodeOptions) -> str:
    return f"responses:{options.backend.name}"


def _sign(issuer: str, id: object, encrypted: str | None) -> str:
    item = {"type": "reasoning", "id": id, "encrypted_content": encrypted}
    return signature.sign(OpaqueState(issuer, [{name: value for name, value in item.items() if value}]))
