"""The list of models in OpenAI's shape, which most servers have whatever their other APIs."""

from typing import Any

from gateway import jsontext
from gateway.apis.base import Fetch
from gateway.errors import GatewayError

_WINDOW_FIELDS = ("max_model_len", "context_length", "max_context_length", "context_window")


def list_models(fetch: Fetch) -> dict[str, int | None]:
    try:
        page = jsontext.decode(fetch("models"), jsontext.ANY)
    except jsontext.BadJson:
        page = None
    models = page.get("data") if isinstance(page, dict) else page
    if not isinstance(models, list):
        raise GatewayError("its /models is not a list of models")
    listed = (model for model in models if isinstance(model, dict) and isinstance(model.get("id"), str))
    return {model["id"]: _window(model) for model in listed if model["id"].isprintable()}


def _window(model: dict[str, Any]) -> int | None:
    meta = model.get("meta")
    told = [*map(model.get, _WINDOW_FIELDS), meta.get("n_ctx") if isinstance(meta, dict) else None]
    return next((window for window in told if isinstance(window, int) and window > 0), None)
