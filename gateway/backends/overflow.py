"""Recognises a prompt or a token cap that is too large, in each back end's wording."""

import re
from collections.abc import Callable

from gateway.backends.complaints import Words
from gateway.errors import PromptTooLong


def _any_of(*wordings: str) -> re.Pattern[str]:
    """In a wording, `#` stands for the number."""
    return re.compile("|".join(wordings).replace("#", r"(\d[\d,]{0,14})"), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context[ _](?:length|size|window|limit)",
    r"max_model_len|maximum model length|maximum allowed length|maximum prompt length",
    r"(?:prompt|input) is too long|input token count|input tokens exceed|reduce the length",
    r"`inputs` tokens \+ `max_new_tokens`",
)
_WINDOW = _any_of(
    r"maximum (?:context|model|prompt) length (?:is|of) #",
    r"context (?:size|length|window)(?: is| of)?(?: only)? \(?#",
    r"(?:allowed length|tokens allowed) \(#",
    r"configured limit of #|max_model_len\D{0,30}#|with # maximum context|tokens > # maximum|must be <= #",
)
_PROMPT = _any_of(
    r"# (?:tokens )?(?:in|from) (?:the|your) (?:input )?(?:messages|prompt)|# of text input",
    r"(?:contains|has|resulted in)(?: at least)? # (?:input )?tokens|passed # input tokens",
    r"(?:input length|token count|request|input|prompt) \((?:length )?#|too long: # tokens|Given: # `inputs`",
)
_TOOLS = _any_of(r"# (?:of tool input|in the functions)")
_TOTAL = _any_of(r"you requested(?: about| a total of)? # tokens")
_CAP_FIELD = re.compile(r"max_(?:completion_|new_|output_)?tokens|maxOutputTokens", re.IGNORECASE)
_LARGEST_CAP = _any_of(
    r"at most # (?:completion|output)|range of max_tokens is \[\d+, ?#",
    r"less than or equal to `?#|greater than max_model_len\D{0,30}#|> #, which is the maximum",
)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    digits = found and next(filter(None, found.groups()), None)
    return int(digits.replace(",", "")) if digits else None


def examine(
    words: Words, cap: int | None, window: int | None, estimate: Callable[[], int]
) -> int | PromptTooLong | None:
    """A lower cap to try, the overflow, or None if the complaint is about something else."""
    text = words.message
    largest = _number(_LARGEST_CAP, text) if _CAP_FIELD.search(text) else None
    if cap and largest and largest < cap:
        return largest
    if not _OVERFLOW.search(f"{text} {words.details.get('code')} {words.details.get('type')}"):
        return None

    told = [words.details.get(name) for name in ("n_prompt_tokens", "n_ctx")]
    prompt, told_window = (figure if isinstance(figure, int) else None for figure in told)
    window = told_window or _number(_WINDOW, text) or window
    if prompt := prompt or _number(_PROMPT, text):
        prompt += _number(_TOOLS, text) or 0
    elif total := _number(_TOTAL, text):
        prompt = total - (cap or 0)
    if prompt and window and prompt >= window:
        return PromptTooLong(prompt, min(window, prompt - 1))  # an answer needs a token too

    if cap and window:
        if prompt and "at least" not in text:
            if window - prompt < cap:
                return window - prompt
        else:  # vLLM stops counting where prompt and cap overflow, so its figure is only a floor
            room = window - max(prompt or 0, round(estimate() * 1.15))
            if cap > 1 and (prompt or 0 < room < cap):
                return max(min(room, cap // 2) if room > 0 else cap // 16, 1)
    guess = max(prompt or estimate(), (window or 1) + 1)
    return PromptTooLong(guess, window or guess - 1, estimated=True)
