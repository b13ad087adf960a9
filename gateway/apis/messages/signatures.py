"""Takes a back end's signed thinking to the client, and gives it back to that back end alone, unchanged."""

from gateway.apis.base import BackendRequest
from gateway.config import Backend
from gateway.conversation import signature
from gateway.conversation.signature import OpaqueState
from gateway.jsontext import Json, without

REFUSED = "thinking_blocks"  # in `EncodeOptions.unsupported`, once the back end has refused one


class AsWritten(dict[str, object]):
    """A thinking block as the back end itself wrote it. Masking it would break its signature."""


def for_client(sent: BackendRequest, block: Json) -> str:
    """What stands for a block's `signature`, or for the `data` of a redacted one."""
    options, thought = sent.options, block.get("thinking")
    backend, value = options.backend, block.get("signature") or block.get("data")
    if not value and backend.profile.is_anthropic:  # it was cut off, and would be refused
        return signature.BLANK
    # Other APIs' clients need not return the text, and masking may not turn it into what was signed.
    if thought and sent.passes_through and not options.is_maskable(thought):
        block, thought = without(block, "thinking"), None
    if value and not thought and sent.passes_through and backend.bare_signer == backend.name:
        return str(value)
    return signature.sign(OpaqueState(_issuer(backend), [block]))


def takes_as_it_is(sent: BackendRequest, value: object) -> bool:
    """Whether this is a provider's own signature, which this back end may have made."""
    backend = sent.options.backend
    if not (value and isinstance(value, str)) or signature.is_ours(value):
        return False
    return backend.bare_signer in (None, backend.name) and REFUSED not in sent.options.unsupported


def for_backend(sent: BackendRequest, block: Json) -> Json | None:
    """A thinking block of the client's, redacted or not, or None if this back end could not read it."""
    backend, value = sent.options.backend, block.get("signature") or block.get("data")
    if takes_as_it_is(sent, value):
        return block
    if REFUSED in sent.options.unsupported:
        sent.left_out.add(REFUSED)
        return None
    match signature.read(value if isinstance(value, str) else None, _issuer(backend)).details:
        case [{"type": "thinking", "thinking": str(thought), "signature": str(signed)}]:
            return AsWritten(type="thinking", thinking=thought, signature=signed)
        case [{"type": "thinking", "signature": str(signed)}]:
            return block | {"signature": signed}
        case [{"type": "redacted_thinking", "data": str(data)}]:
            return {"type": "redacted_thinking", "data": data}
    if block.get("thinking") and backend.profile.reasoning_back in ("reasoning", "reasoning_content"):
        return block | {"signature": ""}  # it wants its reasoning back, and checks no signature
    return None


def _issuer(backend: Backend) -> str:
    return f"messages:{backend.name}"
