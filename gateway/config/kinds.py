"""The kinds of back end: the profile of each, and how to tell one that is not named."""

import tomllib
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

from gateway.config.settings import Profile

PROFILES = tomllib.loads(resources.files(__package__).joinpath("profiles.toml").read_text())

_DOMAINS = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "api.deepseek.com": "deepseek",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gemini",
    "api.mistral.ai": "mistral",
    "api.groq.com": "groq",
}
_OWNERS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llamacpp", "library": "ollama"}
_OLLAMA_PORT = 11434


def profile_of(kind: str, overrides: Mapping[str, Any]) -> Profile:
    return Profile(kind, **PROFILES[kind] | dict(overrides))


def by_host(url: str) -> str | None:
    host = f".{urlsplit(url).hostname}"
    return next((kind for domain, kind in _DOMAINS.items() if host.endswith(f".{domain}")), None)


def by_list(url: str, owners: Collection[str]) -> str | None:
    """`owners` are what its /models gives as `owned_by`."""
    kinds = {_OWNERS[owner] for owner in owners if owner in _OWNERS}
    if len(kinds) == 1:
        return kinds.pop()
    return "ollama" if urlsplit(url).port == _OLLAMA_PORT else None
