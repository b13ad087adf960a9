"""What the fields of a Messages request hold, for masking."""

from typing import Any

from gateway.apis.messages.signatures import AsWritten
from gateway.privacy.layout import OPAQUE, TEXT, Layout, Shape, by_field, shape

_SEALED = ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")


def _block(value: Any) -> Shape:
    return OPAQUE if isinstance(value, AsWritten) else _by_type(value)


_TOOL = shape("name", "mcp_server_name", description=TEXT, input_schema=TEXT, cache_control=shape("ttl"))
_ANY_BLOCK = shape(
    *("tool_use_id", "tool_name", *_SEALED),
    text=TEXT,
    content=_block,
    citations=shape(*_SEALED),
    cache_control=shape("ttl"),
    source=by_field("type", {"base64": shape("media_type", "data")}, shape("media_type", content=_block)),
)
_CALL = _ANY_BLOCK | shape("id", "name", "server_name", input=TEXT, caller=shape("tool_id"))
_by_type: Any = by_field(
    "type",
    dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), _CALL)
    | dict.fromkeys(("tool_addition", "tool_removal"), shape(tool=shape("name", definition=_TOOL)))
    | {
        "image": _ANY_BLOCK | shape(source=shape("media_type", "data", "url")),
        "redacted_thinking": shape("data"),
    },
    _ANY_BLOCK,
)

LAYOUT = Layout(
    fields=shape(
        "model",
        system=_block,
        tools=_TOOL,
        tool_choice=shape("name"),
        # The provider needs these to reach the client's own server.
        mcp_servers=shape("name", "url", "authorization_token"),
    ),
    conversation="messages",
    item=shape("role", content=_block),
    preamble=("tools", "system"),
)
