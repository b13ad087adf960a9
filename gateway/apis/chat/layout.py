"""What the fields of a Chat Completions request hold, for masking."""

from gateway.privacy.layout import JSON_TEXT, MODEL_TEXT, STRUCTURE, TEXT, Layout, by_field, shape, string_or

_SIGNATURES = ("signature", "thought_signature", "encrypted_content")
_VENDOR_STATE = shape(*_SIGNATURES, google=shape(*_SIGNATURES))
_MEDIA = string_or(shape("url", "detail"), STRUCTURE)
_PART = shape(
    *_SIGNATURES,
    text=TEXT,
    image_url=_MEDIA,
    video_url=_MEDIA,
    audio_url=_MEDIA,
    input_audio=shape("data", "format"),
    file=shape("file_data", "file_id"),
)
_CALL = shape("name", arguments=JSON_TEXT)
_FUNCTION = shape("name", "strict", description=TEXT, parameters=TEXT)
_TOOL = shape(function=_FUNCTION, custom=shape("name"))

MESSAGE = shape(
    "role",
    "tool_call_id",
    *_SIGNATURES,
    content=_PART,
    images=_PART,
    audio=shape("id", "data"),
    tool_calls=shape("id", *_SIGNATURES, function=_CALL, custom=shape("name"), extra_content=_VENDOR_STATE),
    function_call=_CALL,
    reasoning_details=shape("id", "format", "data", *_SIGNATURES, text=MODEL_TEXT, summary=MODEL_TEXT),
    thinking_blocks=shape("data", *_SIGNATURES),
    extra_content=_VENDOR_STATE,
)
# In a result, `name` is a function's. In other messages it is a person's.
_RESULT = MESSAGE | shape("name")

LAYOUT = Layout(
    fields=shape(
        "model",
        *("seed", "random_seed", "prompt_cache_key", "cache_salt"),
        tools=_TOOL,
        functions=_FUNCTION,
        response_format=shape(json_schema=shape("name", "strict")),
        tool_choice=shape(function=_FUNCTION, custom=shape("name"), allowed_tools=shape(tools=_TOOL)),
        function_call=_FUNCTION,
        prediction=shape(content=_PART),
    ),
    conversation="messages",
    item=by_field("role", {"tool": _RESULT, "function": _RESULT}, MESSAGE),
    preamble=("tools", "functions", "response_format"),
)
