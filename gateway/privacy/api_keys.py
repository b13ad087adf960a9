"""API keys and tokens that announce their issuer."""

import re
from collections.abc import Iterator

from gateway.privacy.allowance import Spend
from gateway.privacy.rule import GAP, MaskingRule, Span, after_label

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
_JWT = r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.ey[\w-]{8,}+\.[\w-]{16,}"  # a signed JSON Web Token
_AWS_LABELS = "secret[ _-]?access[ _-]?key|aws[ _-]?secret"
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return not ((start and _ALPHANUMERIC.match(text, start - 1)) or _ALPHANUMERIC.match(text, end))


def _is_aws_secret(candidate: str) -> bool:
    return candidate not in (candidate.lower(), candidate.upper())


def _key(sign: str, pattern: str, price_per_byte: float) -> MaskingRule:
    def candidates(text: str, spend: Spend) -> Iterator[Span]:
        spend(len(text) * price_per_byte)
        return (match.span() for match in re.finditer(pattern, text, re.ASCII))

    return MaskingRule("api_key", "", sign, candidates, _is_whole_word)


RULES = (
    # A prefix and four characters are sign enough.
    _key(
        "|".join(re.sub(r"\{\d\d,?\}.*?(?=\||$)", "{4}", each) for each in _FORMATS), "|".join(_FORMATS), 0.05
    ),
    _key(r"\.ey[\w-]{4}", _JWT, 0.005),
    # The secret half of an AWS key has no prefix.
    MaskingRule(
        "api_key",
        "",
        f"(?i:{_AWS_LABELS})",
        after_label(_AWS_LABELS, GAP, "[A-Za-z0-9+/]{40}(?![+/])"),
        _is_whole_word,
        _is_aws_secret,
        has_label=True,
    ),
)
