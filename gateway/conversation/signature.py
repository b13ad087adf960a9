"""A thinking block's signature, which carries a back end's opaque state to the client and back."""

import base64
from typing import Any

import msgspec

from gateway import jsontext
from gateway.conversation.blocks import Block

_PREFIX = "gw1."


class OpaqueState(msgspec.Struct, omit_defaults=True):
    # Only its issuer gets it back: a kind of back end, or `api:name` for one that signs with its own keys.
    issuer: str = msgspec.field(default="", name="kind")
    details: list[dict[str, Any]] = msgspec.field(default_factory=list)  # of its reasoning
    calls: dict[str, Any] = msgspec.field(default_factory=dict)  # of each tool call, by its id
    thought: str = ""  # thinking that the client asked not to be shown; any back end may get it


_DECODER = msgspec.json.Decoder(OpaqueState)


def sign(state: OpaqueState) -> str:
    return _PREFIX + base64.urlsafe_b64encode(jsontext.encode(state)).decode()


BLANK = sign(OpaqueState())  # for thinking that has no state: strict clients need a signature all the same


def is_ours(signature: str) -> bool:
    return signature.startswith(_PREFIX)


def read(signature: str | None, issuer: str) -> OpaqueState:
    """Empty for a signature that the gateway did not make, or that is another issuer's."""
    state = _opened(signature)
    return state if state.issuer == issuer else OpaqueState()


def with_thought(signature: str, thought: str) -> str:
    return sign(msgspec.structs.replace(_opened(signature), thought=thought))


def thought_of(block: Block) -> str:
    """A thinking block's text, whether it was shown or not."""
    return block.thinking or _opened(block.signature).thought


def _opened(signature: str | None) -> OpaqueState:
    if not signature or not is_ours(signature):
        return OpaqueState()
    try:
        return jsontext.decode(base64.urlsafe_b64decode(signature.removeprefix(_PREFIX)), _DECODER)
    except ValueError:
        return OpaqueState()
