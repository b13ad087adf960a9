"""API keys and tokens that announce their issuer."""

import re
from collections.abc import Callable, Iterator

from gateway.privacy.engine import compile_latin1
from gateway.privacy.rule import MaskingRule, Span, label_pattern

_FORMATS = (
    r"sk-(?:gw|ant|proj|svcacct|admin|or)-[\w-]{20,}",  # this gateway, Anthropic, OpenAI, OpenRouter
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
    r"(?:dckr_pat_|hv[sb]\.|lin_api_|ntn_|sq0(?:atp|csp)-)[\w-]{22,}",  # Docker, Vault and others
    r"(?:glsa_|glc_|sntry[su]_|dp\.(?:pt|st)\.|PMAK-|ATATT3|tskey-)[\w=.+-]{30,}",  # Grafana and others
    r"(?:dapi|key-|SK)[0-9a-f]{32}",  # Databricks, Mailgun, Twilio
    r"AGE-SECRET-KEY-1[0-9A-Z]{50,}",
)
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return not ((start and _ALPHANUMERIC.match(text, start - 1)) or _ALPHANUMERIC.match(text, end))


def _has_both_cases(candidate: str) -> bool:
    return candidate not in (candidate.lower(), candidate.upper())


def _key(
    pattern: str, is_valid: Callable[[str], bool] = bool, labels: str = "", sign: str = ""
) -> MaskingRule:
    def candidates(text: str) -> Iterator[Span]:
        return (match.span() for match in compile_latin1(pattern).finditer(text.encode("latin-1", "replace")))

    # As a sign, a long run of base64 would multiply the states of RE2's automaton. Its label is sign enough.
    return MaskingRule(
        "api_key",
        label_pattern(labels) if labels else sign or pattern,
        candidates,
        _is_whole_word,
        is_valid,
        labels,
    )


RULES = (
    _key("|".join(_FORMATS)),
    # A signed JSON Web Token. Among the others, its open-ended start would make each search read far ahead.
    _key(r"eyJ[\w-]{8,}\.ey[\w-]{8,}\.[\w-]{16,}", sign=r"\.ey[\w-]{8}"),
    # The secret half of an AWS key has no prefix.
    _key(
        "[A-Za-z0-9+/]{40,}",
        lambda candidate: len(candidate) == 40 and _has_both_cases(candidate),
        labels="secret[ _-]?access[ _-]?key|aws[ _-]?secret",
    ),
)
