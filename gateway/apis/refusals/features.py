"""Recognises the refusal of the conversation's form or its media, rather than of one field."""

from gateway.apis.refusals.refusal import Refusal, Remedy, wording

_NO = r"(?:not|n't|that) support"
# By the names that apis/adjustments.py and the encoders know. The first that fits is taken.
_FEATURES = {
    "images": wording(
        r"(?<!animated )(?<!gif )(?<!svg )(?<!webp )(?<!this )(?<!of )"  # those are about one image
        r"image(?:s|_url| inputs?| content) (?:is|are) (?:not|only) (?:supported|enabled)",
        rf"{_NO} (?:images\b(?! (?:of|in|with|larger))|image (?:input|content)|image_url)",
        rf"{_NO} (?:vision|multi-?modal)",
        r"not a (?:multi-?modal|vision) model|unknown variant `image_url`|at most 0 image",
        r"data required for image input",
    ),
    "files": wording(
        r"file (?:inputs?|content|parts?)(?: types?)? (?:is|are) not supported",
        rf"{_NO} (?:file|pdf) input|unknown variant `file`",
    ),
    "late_system": wording(
        r"system messages? (?:must|should|can only) .{0,30}(?:beginning|first|start)",
        r"unexpected role 'system' after|only (?:one|a single) system message",
    ),
    "system_role": wording(
        r"system (?:role|messages?) (?:is |are )?not supported|developer instruction is not enabled",
        rf"role\W{{0,2}} does {_NO} \Wsystem\W",
    ),
    "repeated_roles": wording(
        r"roles (?:must|should) alternate|unexpected role 'user' after role 'tool'",
        rf"{_NO} (?:successive|consecutive) (?:user|assistant)",
    ),
    "missing_reasoning": wording(
        r"reasoning_content\W? .{0,40}(?:is missing|is required|must be passed back)",
        r"missing \W?reasoning_content",
    ),
    "thinking_prefill": wording(r"prefill .{0,30}(?:with|while|when) .{0,20}(?:thinking|reasoning)"),
    "prefill": wording(
        rf"{_NO} .{{0,30}}prefill|prefill\w* (?:is )?not (?:supported|allowed)|expected last role user",
        r"(?:last|final) message (?:role )?must (?:be|have)(?: an?| from| the| role)* \W?user",
        r"must end with a user",
    ),
    "long_ids": wording(
        r"tool[ _]call[ _]id .{0,100}(?:length of 9|length 9|too long)",
        r"tool_calls\W\d+\W+id\W+string too long|tool call ids should be alphanumeric",
    ),
    "content_parts": wording(
        r"content\W{0,3}(?:must|should) be a (?:valid )?string",
        r"content: invalid type: sequence, expected a string|content of type string",
    ),
    "own_blocks": wording(
        r"messages\W+\d+\W+content\b.{0,80}?(?:type\W.{0,20}input should be|input tag \S+ found)",
        r"(?:unknown|unsupported|invalid) content (?:block|part) type",
    ),
    "json_schema": wording(
        r"response_format type is unavailable|unknown variant `json_schema`",
        rf"json_schema\W? (?:response format )?is not supported|{_NO} (?:response.format )?\W?json_schema",
    ),
}
# Servers do not always name the role that they refuse.
_DEVELOPER = wording(r"\bdeveloper\b|(?:unexpected|unknown|invalid|unsupported) (?:message )?role|\Wrole\W")
_TOO_MANY = {
    "images": wording(
        r"(?:at most|up to|more than|maximum of|limit of|only|max) # image",
        r"(?:too many|number of) images.{0,80}?(?:max(?:imum)?|limit|allowed|at most|>)\D{0,25}#",
        r"images.{0,30}(?:maximum|limit)\D{0,25}#(?![\d,.]* ?(?:[kmg]i?b|bytes|pixels|px|x))",
    ),
    "tools": wording(
        r"(?:at most|up to|more than|maximum of|limit of) # (?:tools|function)",
        r"(?:tools|functions)\W.{0,80}?(?:maximum (?:length|number of items is)|at most) #(?! char)",
        r"(?:too many|number of) (?:tools|functions).{0,60}?(?:max(?:imum)?|limit|allowed)\D{0,25}#",
        r"maximum (?:number of )?tools\D{0,40}#",
    ),
}
_ONE_IMAGE = wording(r"only (?:supports? )?(?:one|a single) image|multiple images (?:is|are) not supported")
_ABOUT_ONE_TOOL = wording(r"(?:tools|functions)(?:\[|\.)\d")


def examine(refusal: Refusal) -> Remedy | None:
    text = refusal.message
    for feature, pattern in _FEATURES.items():
        if found := pattern.search(text):
            return refusal.remedy(feature, because=found[0])
    if found := _ONE_IMAGE.search(text):
        return refusal.remedy("images>1", because=found[0])
    for what, pattern in _TOO_MANY.items():
        found, most = pattern.search(text), refusal.number(pattern)
        if found and most and not _ABOUT_ONE_TOOL.search(text):
            return refusal.remedy(f"{what}>{most}", because=found[0])
    return None


def examine_roles(refusal: Refusal) -> Remedy | None:
    messages = refusal.body.get("messages") or refusal.body.get("input")
    if isinstance(messages, list) and _DEVELOPER.search(refusal.message):
        roles = (message.get("role") for message in messages if isinstance(message, dict))
        if "developer" in roles:  # `system` means the same, so a wrong guess would cost nothing
            return Remedy(frozenset(["developer_role"]), in_general=True)
    return None
