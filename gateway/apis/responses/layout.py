"""What the fields of a Responses request hold, for masking."""

from gateway.privacy.layout import JSON_TEXT, TEXT, Layout, by_field, shape

_PART = shape("image_url", "detail", text=TEXT, refusal=TEXT)
_FUNCTION = shape("name", "namespace", "strict", description=TEXT, parameters=TEXT)
_TOOL = _FUNCTION | {"tools": _FUNCTION}
_ITEM = shape("id", "call_id", "role", "status", "phase", content=_PART)
_CALL = _ITEM | shape("name", "namespace", arguments=JSON_TEXT, input=TEXT)
_OUTPUT = _ITEM | shape("name", "namespace", output=_PART)
_ENCRYPTED = _ITEM | shape("encrypted_content", summary=_PART)
_LOADS_TOOLS = _ITEM | shape(tools=_TOOL)

LAYOUT = Layout(
    fields=shape(
        "model",
        "prompt_cache_key",
        instructions=TEXT,
        tools=_TOOL,
        tool_choice=_TOOL,
        text=shape(format=shape("name", "strict")),
    ),
    conversation="input",
    item=by_field(
        "type",
        {
            "function_call": _CALL,
            "custom_tool_call": _CALL,
            "function_call_output": _OUTPUT,
            "custom_tool_call_output": _OUTPUT,
            "computer_call_output": _OUTPUT,
            "reasoning": _ENCRYPTED,
            "compaction": _ENCRYPTED,
            "additional_tools": _LOADS_TOOLS,
            "tool_search_output": _LOADS_TOOLS,
        },
        _ITEM,
    ),
    preamble=("instructions", "tools", "text"),
)
