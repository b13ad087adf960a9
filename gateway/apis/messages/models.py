"""A Messages back end's list of models, with what each can do."""

from collections.abc import Iterator
from urllib.parse import quote

from gateway.apis import effort
from gateway.apis.adjustments import value_at
from gateway.apis.base import Fetch, Listing
from gateway.apis.model_list import read_page, window
from gateway.jsontext import Json

_MOST_PAGES = 100
# Each capability, and the name that its lack has in `EncodeOptions.unsupported`.
_CAPABILITIES = {
    "image_input": "images",
    "pdf_input": "files",
    "structured_outputs": "structured_output",
    "effort": "output_config.effort",
    **{f"effort.{level}": f"output_config.effort={level}" for level in effort.LEVELS},
    **{f"thinking.types.{kind}": f"thinking:{kind}" for kind in ("adaptive", "enabled", "disabled")},
}


def list_models(fetch: Fetch) -> Listing:
    listing, path = Listing(), "models"
    for _ in range(_MOST_PAGES):
        known = len(listing)
        models, has_more = read_page(fetch, path)
        for model in models:
            listing[model["id"]] = window(model)
            listing.owners.add(str(model.get("owned_by")))
            listing.unsupported[model["id"]] = frozenset(_lacking(model))
            if isinstance(most := model.get("max_tokens"), int) and most > 0:
                listing.max_outputs[model["id"]] = most
        if not has_more or len(listing) == known:
            break
        path = f"models?after_id={quote(models[-1]['id'], safe='')}"
    return listing


def _lacking(model: Json) -> Iterator[str]:
    for capability, name in _CAPABILITIES.items():
        if value_at(model, f"capabilities.{capability}.supported") is False:
            yield name
    if value_at(model, "capabilities.thinking.supported") is False:
        yield from ("thinking:adaptive", "thinking:enabled")
