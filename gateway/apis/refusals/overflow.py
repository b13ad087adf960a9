"""Recognises a prompt or a token cap that is too large, in each back end's wording."""

import re
from collections.abc import Callable

from gateway.apis.refusals.error_body import ErrorBody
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
_TOO_MUCH = _any_of(
    r"exceed|too (?:long|large|many)|maximum|(?:longer|greater|less) than|at most|reduce|<=|between|range"
)
_FIGURE = re.compile(r"(?<![\w.-])\d{2,9}(?![\w-])")


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    digits = found and next(filter(None, found.groups()), None)
    return int(digits.replace(",", "")) if digits else None


def examine(
    words: ErrorBody, cap: int | None, window: int | None, estimate: Callable[[], int], *, is_refusal: bool
) -> int | PromptTooLong | None:
    """A lower cap to try, the overflow, or None if the response is about something else."""
    text = f"{words.message} {words.details.get('code')} {words.details.get('type')}"
    if not _TOO_MUCH.search(text):
        return None
    prompt, window = _figures(words, cap, window)
    is_about_cap = cap and not prompt and _CAP_FIELD.search(text)
    if is_about_cap and (limits := [n for n in map(int, _FIGURE.findall(words.message)) if n < (cap or 0)]):
        return max(limits)
    if not _OVERFLOW.search(text):
        return None
    if prompt and window and prompt >= window:
        return PromptTooLong(prompt, min(window, prompt - 1))  # an answer needs a token too
    if cap and cap > 1 and window:
        if prompt and "at least" not in text:
            return window - prompt if window - prompt < cap else cap * 7 // 8  # some keep tokens in reserve
        # vLLM stops counting where prompt and cap overflow, so its figure is only a floor.
        room = window - max(prompt or 0, round(estimate() * 1.15))
        if prompt or 0 < room < cap:
            return max(min(room, cap // 2) if room > 0 else cap // 16, 1)
    if not (is_refusal or prompt or (window and estimate() > window)):
        return None  # llama.cpp's cache is full of other requests
    guess = max(prompt or estimate(), (window or 1) + 1)
    return PromptTooLong(guess, window or guess - 1, estimated=True)


def _figures(words: ErrorBody, cap: int | None, window: int | None) -> tuple[int | None, int | None]:
    """The sizes of the prompt and of the window, as far as they are known."""
    text, told = words.message, [words.details.get(name) for name in ("n_prompt_tokens", "n_ctx")]
    prompt, told_window = (figure if isinstance(figure, int) else None for figure in told)
    if prompt := prompt or _number(_PROMPT, text):
        prompt += _number(_TOOLS, text) or 0
    elif total := _number(_TOTAL, text):
        prompt = total - (cap or 0)
    return prompt, told_window or _number(_WINDOW, text) or window
