"""Turns a back end's silent dropping of old messages into the overflow error that others give."""

from gateway.conversation.estimate import IMAGE_TOKENS
from gateway.conversation.usage import Usage
from gateway.errors import PromptTooLong
from gateway.relay.prompt import Prompt

_SURELY_TRUNCATED = 0.5  # of the estimate, which is within 15%
_SMALLEST_WINDOW = 2048


def check_window(prompt: Prompt) -> None:
    target = prompt.target
    if target.backend.profile.truncates_silently and target.window and prompt.tokens() > target.window:
        raise PromptTooLong(prompt.tokens(), target.window, estimated=True)


def check_truncation(prompt: Prompt, usage: Usage) -> None:
    if prompt.target.backend.profile.truncates_silently and not usage.estimated:
        sent = prompt.tokens() - IMAGE_TOKENS * prompt.sent.images
        if sent > _SMALLEST_WINDOW and usage.prompt_tokens < sent * _SURELY_TRUNCATED:
            raise PromptTooLong(sent, usage.prompt_tokens, estimated=True)
