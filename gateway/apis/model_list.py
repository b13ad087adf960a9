"""The list of models in OpenAI's shape, which most servers have whatever their other APIs."""

from typing import Any

from gateway import jsontext
from gateway.apis.base import Fetch, Listing
from gateway.errors import GatewayError

_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "max_context_length",
    "context_window",
    "max_input_tokens",
)


def list_models(fetch: Fetch) -> Listing:
    models = read_page(fetch, "models")[0]
    listing = Listing({model["id"]: window(model) for model in models})
    listing.owners = {str(model.get("owned_by")) for model in models}
    return listing


def read_page(fetch: Fetch, path: str) -> tuple[list[dict[str, Any]], bool]:
    """The models that have a usable id, and whether more follow."""
    try:
        page = jsontext.decode(fetch(path), jsontext.ANY)
    except jsontext.BadJson:
        page = None
    models = page.get("data") if isinstance(page, dict) else page
    if not isinstance(models, list):
        raise GatewayError("its /models is not a list of models")
    listed = (model for model in models if isinstance(model, dict) and isinstance(model.get("id"), str))
    has_more = isinstance(page, dict) and page.get("has_more") is True
    return [model for model in listed if model["id"].isprintable()], has_more


def window(model: dict[str, Any]) -> int | None:
    meta = model.get("meta")
    told = [*map(model.get, _WINDOW_FIELDS), meta.get("n_ctx") if isinstance(meta, dict) else None]
    return next((tokens for tokens in told if isinstance(tokens, int) and tokens > 0), None)
