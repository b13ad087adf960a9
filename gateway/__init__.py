"""The Anthropic Messages API on any OpenAI-compatible model server."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway.extension import Gateway, create_app, usage_recorded

__all__ = ["Gateway", "create_app", "usage_recorded"]


def __getattr__(name: str) -> Any:
    # gunicorn's master imports this package too, and must not load requests before gevent has patched.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gateway import extension

    return getattr(extension, name)
