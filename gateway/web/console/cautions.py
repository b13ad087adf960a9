"""Warnings about changes that are allowed, but that would get requests refused."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from gateway.accounts.callers import allows
from gateway.accounts.views import View
from gateway.config import Model
from gateway.money import UNIT
from gateway.web.console import figures

Models = Mapping[str, Model]  # by id and by alias, as the catalogue lists them

ABOUT_RENAMING = (
    "The host app finds an organisation by its name. If it goes on giving the old one, a new organisation is "
    "made under that name, without this one's credit, limits or suspension."
)
_MOST_NAMED = 8


def about_prices(models: Models, patterns: Sequence[str] | None = None) -> list[str]:
    """For a caller with credit or a budget, who may use the models that match `patterns`."""
    usable = [m for m in models.values() if any(allows(pattern, m.id) for pattern in patterns or ["*"])]
    rule = "With credit or a budget, a request to a model that has no price is refused."
    if not any(model.price for model in models.values()):
        return [f"No model has a price. {rule}"]
    unpriced = {model.id for model in usable if not model.price}
    return [f"There is no price for {_some(unpriced)}. {rule}"] if unpriced else []


def about_patterns(models: Models, patterns: Sequence[str]) -> list[str]:
    ids = {model.id for model in models.values()}
    unmatched = [pattern for pattern in patterns if not any(allows(pattern, id) for id in ids)]
    return [
        f"“{pattern}” matches no model. {_advice(models, pattern)}" for pattern in unmatched[:_MOST_NAMED]
    ]


def about_budget(budget: int, month_spent: str) -> list[str]:
    if budget > Decimal(month_spent) * UNIT:
        return []
    return [
        "This budget leaves nothing to spend this month, so requests will be refused. A blank sets no budget."
    ]


def about_credit(amount: int, balance: str | None) -> list[str]:
    if amount > 0 or Decimal(balance or 0) * UNIT + amount > 0:
        return []
    return [f"It has {figures.money(balance or 0)} of credit. This leaves none, so requests will be refused."]


def pays(*views: View) -> bool:
    """Whether any of these organisations and keys has credit or a budget."""
    return any(view.get(fund) is not None for view in views for fund in ("balance", "monthly_budget"))


def _advice(models: Models, pattern: str) -> str:
    if pattern.lower() in ("all", "any"):
        return "Leave the field blank to allow every model."
    if pattern in models:
        return f"It is an alias, and a key needs the model's own id, {models[pattern].id}."
    if not (ids := {model.id.lower(): model.id for model in models.values()}):
        return "No back end lists any model now."
    if close := difflib.get_close_matches(pattern.lower(), ids, 1):
        return f"Did you mean {ids[close[0]]}?"
    return f"The models are {_some(ids.values())}."


def _some(ids: Iterable[str]) -> str:
    named = sorted(ids)
    more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more
