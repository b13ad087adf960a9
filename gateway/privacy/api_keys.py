"""API keys and tokens that announce their issuer."""

import re

from gateway.privacy.rule import Rule

_FORMATS = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{20}[\w-]*",  # OpenAI's older keys, and its imitators
    r"(?:gsk_|xai-|pplx-|hf_|r8_|npm_)[A-Za-z0-9]{30,}",  # Groq, xAI, Perplexity, Hugging Face, Replicate
    r"nvapi-[\w-]{40,}",  # NVIDIA
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    r"gl(?:pat|rt|dt)-[\w-]{20,}",  # GitLab
    r"pypi-AgE[\w-]{40,}",
    r"A[KS]IA[A-Z0-9]{16}",  # AWS
    r"AIza[\w-]{35,}|GOCSPX-[\w-]{24,}|ya29\.[\w-]{30,}",  # Google
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{16,}",  # Slack
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",  # Stripe
    r"SG\.[\w-]{22}\.[\w-]{40,}",  # SendGrid
    r"(?:do[opr]_v1|shp(?:at|ca|pa|ss))_[0-9a-f]{32,}",  # DigitalOcean, Shopify
)
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return not ((start and _ALPHANUMERIC.match(text, start - 1)) or _ALPHANUMERIC.match(text, end))


def _has_both_cases(candidate: str) -> bool:
    return candidate not in (candidate.lower(), candidate.upper())


RULES = (
    Rule("api_key", "|".join(_FORMATS), _is_whole_word),
    # A signed JSON Web Token. Among the others, its open-ended start would make each search read far ahead.
    Rule("api_key", r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}", _is_whole_word),
    # The secret half of an AWS key has no prefix.
    Rule(
        "api_key",
        "[A-Za-z0-9+/]{40,}",
        _is_whole_word,
        lambda candidate: len(candidate) == 40 and _has_both_cases(candidate),
        labels="secret[ _-]?access[ _-]?key|aws[ _-]?secret",
    ),
)
