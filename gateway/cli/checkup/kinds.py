"""Tells a back end's kind from its address and from its list of models."""

from urllib.parse import urlsplit

from gateway import jsontext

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


def likely_kind(url: str, models_page: bytes) -> str | None:
    address = urlsplit(url)
    for domain, kind in _DOMAINS.items():
        if f".{address.hostname}".endswith(f".{domain}"):
            return kind
    try:
        page = jsontext.decode(models_page, jsontext.ANY)
    except jsontext.BadJson:
        page = None
    match page:
        case {"data": [{"owned_by": str(owner)}, *_]} if owner in _OWNERS:
            return _OWNERS[owner]
    return "ollama" if address.port == _OLLAMA_PORT else None
