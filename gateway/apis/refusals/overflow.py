"""Recognises a prompt that is too large, or a token cap that is too large or too small."""

import re
from collections.abc import Callable

from gateway.apis.refusals.refusal import Refusal, Remedy, wording
from gateway.errors import PromptTooLong

_PROMPT_SIZE = r"(?:prompt|input|request|sequence|conversation|messages?|total)[ _](?:length|tokens?)\b"
_OVERFLOW = wording(
    r"context[ _](?:length|size|window|limit)|max(?:imum)?[ _](?:model|allowed|prompt|seq\w*|input)[ _]len",
    r"(?:prompt|input|conversation) (?:is |was )?too (?:long|large)|reduce the length",
    r"too many (?:\w+ )?tokens",
    rf"{_PROMPT_SIZE}.{{0,60}}(?:exceed|too l|longer|greater|should be|must be)|input token count",
    r"exceed.{0,40}(?:token limit|max\w* (?:input |prompt )?(?:length|tokens))|max_(?:prompt|num)_tokens",
    r"`inputs` (?:tokens \+ `max_new_tokens`|must have less than)|max_tokens must be at least 1, got -",
)
_WINDOW = wording(
    r"maximum (?:context|model|prompt|sequence|input) length (?:is|of) #",
    r"context (?:size|length|window)(?: is| of)?(?: only)? \(?#",
    r"(?:allowed length|tokens allowed) \(#|\[\d, ?#\]",
    r"limit(?: of| is|:) #|max_model_len\D{0,30}#|with # maximum context|tokens > # maximum|must be <= #",
)
_PROMPT = wording(
    r"# (?:tokens )?(?:in|from) (?:the|your) (?:input )?(?:messages|prompt)|# of text input",
    r"(?:contains|has|resulted in)(?: at least)? # (?:input )?tokens|passed # input tokens",
    r"(?:input length|token count|request|input|prompt) \((?:length )?#|too long: # tokens|Given: # `inputs`",
    r"context limit: # \+",
)
_SUM = wording(r"\d \+ \d+ > #")
_TOOLS = wording(r"# (?:of tool input|in the functions)")
_TOTAL = wording(r"you requested(?: about| a total of)? # tokens")
_CAP_FIELD = wording(r"max_(?:completion_|new_|output_)?tokens|maxOutputTokens")
_TOO_MUCH = wording(
    r"exceed|too (?:long|large|many)|maximum|(?:longer|greater|less) than|at most|reduce|<=|between|range",
    r"got -\d|greater than the context",
)
_OF_SOMETHING_ELSE = wording(r"string too long|array too long|characters\b.{0,20}$|\bbytes\b")
_FIGURE = re.compile(r"(?<![\w.-])\d{2,9}(?![\w-])")
_SMALLEST_WINDOW = 512

_AFFORDABLE = wording(r"can only afford #")
_PER_MINUTE = wording(r"\bLimit #, Requested \d")
_REQUESTED = wording(r", Requested #")
_LEAST_USEFUL_CAP = 256  # below it, another key or back end is the better way

_TOO_LITTLE = wording(r"higher max_|below (?:the )?minimum|too (?:small|low)|at least|>=|greater than")
_LEAST = wording(r"(?:>=|at least|or equal to|minimum(?: value)?(?: is| of)) #")
_USUAL_LEAST_CAP, _LARGEST_LEAST_CAP = 16, 64


def within_account(refusal: Refusal, cap: int | None) -> int | PromptTooLong | None:
    """Some accounts must have funds, or tokens a minute, for the whole cap before the model starts."""
    if affordable := refusal.number(_AFFORDABLE):
        # The balance falls while other requests run.
        return affordable * 9 // 10 if _LEAST_USEFUL_CAP <= affordable < (cap or 2**31) else None
    limit, requested = refusal.number(_PER_MINUTE), refusal.number(_REQUESTED)
    if not (limit and requested and requested > limit):
        return None
    prompt = requested - cap if cap and cap < requested else requested
    if cap and limit - prompt >= _LEAST_USEFUL_CAP:
        return limit - prompt
    return PromptTooLong(prompt, min(limit, prompt - 1))  # waiting would never help


def least_cap(refusal: Refusal, cap: int | None) -> Remedy | None:
    found = _TOO_LITTLE.search(refusal.message)
    if not (cap and found and _CAP_FIELD.search(f"{refusal.param} {refusal.message}")):
        return None
    least = refusal.number(_LEAST) or _USUAL_LEAST_CAP
    return (
        refusal.remedy(f"max_tokens<{least}", because=found[0]) if cap < least <= _LARGEST_LEAST_CAP else None
    )


def examine(
    refusal: Refusal, cap: int | None, window: int | None, estimate: Callable[[], int]
) -> int | PromptTooLong | None:
    """A lower cap to try, the overflow, or None if the response is about something else."""
    text = f"{refusal.message} {refusal.codes}"
    if not _TOO_MUCH.search(text) or _OF_SOMETHING_ELSE.search(refusal.message):
        return None
    prompt, told_window = _figures(refusal, cap)
    figures = [int(figure) for figure in _FIGURE.findall(refusal.message)]
    is_about_cap = not prompt and _CAP_FIELD.search(text)
    if cap and is_about_cap and (limits := [figure for figure in figures if figure < cap]):
        return max(limits)
    if not _OVERFLOW.search(text):
        return None
    sizes = sorted({figure for figure in figures if figure >= _SMALLEST_WINDOW} - {cap})
    if not (prompt or told_window) and len(sizes) in (1, 2):  # in any wording, the smaller is the limit
        told_window = sizes[0]
    if not prompt and len(sizes) == 2 and sizes[0] == told_window and sizes[1] - (cap or 0) >= told_window:
        prompt = sizes[1]
    window = told_window or window
    if prompt and window and prompt >= window:
        return PromptTooLong(prompt, min(window, prompt - 1))  # an answer needs a token too
    if cap and cap > 1 and window:
        if prompt and "at least" not in text:
            return window - prompt if window - prompt < cap else cap * 7 // 8  # some keep tokens in reserve
        # vLLM stops counting where prompt and cap overflow, so its figure is only a floor.
        room = window - max(prompt or 0, round(estimate() * 1.15))
        if prompt or 0 < room < cap:
            return max(min(room, cap // 2) if room > 0 else cap // 16, 1)
    if not (refusal.status < 500 or prompt or told_window or (window and estimate() > window)):
        return None  # llama.cpp's cache is full of other requests
    guess = max(prompt or estimate(), (window or 1) + 1)
    return PromptTooLong(guess, window or guess - 1, estimated=True)


def _figures(refusal: Refusal, cap: int | None) -> tuple[int | None, int | None]:
    """The sizes of the prompt and of the window, as far as the refusal names them."""
    told = [refusal.details.get(name) for name in ("n_prompt_tokens", "n_ctx")]
    prompt, window = (figure if isinstance(figure, int) else None for figure in told)
    if prompt := prompt or refusal.number(_PROMPT):
        prompt += refusal.number(_TOOLS) or 0
    elif total := refusal.number(_TOTAL):
        prompt = total - (cap or 0)
    return prompt, window or refusal.number(_SUM) or refusal.number(_WINDOW)
