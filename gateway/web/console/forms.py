"""Reads the console's forms and addresses. The rules for their values are in gateway.accounts.schemas."""

from collections.abc import Mapping
from typing import Any

from marshmallow import EXCLUDE, Schema, fields, pre_load, validate

from gateway.errors import InvalidFields
from gateway.money import check_unambiguous


class Form(Schema):
    """A blank field is an absent one."""

    class Meta:
        unknown = EXCLUDE

    @pre_load
    def drop_blanks(self, data: dict[str, str], **_: Any) -> dict[str, str]:
        return {name: value.strip() for name, value in data.items() if value.strip()}


def line() -> fields.String:
    return fields.String(
        load_default=None, validate=validate.Regexp(r"[^\0-\x1f]*\Z", error="Not printable.")
    )


class Filters(Form):
    organisation = line()
    model = line()


def typed_fields(form: Mapping[str, str], *names: str) -> dict[str, Any]:
    """These fields as Administration takes them, with None for a blank one."""
    typed: dict[str, Any] = {name: form.get(name, "").strip() or None for name in names}
    for name in ("amount", "monthly_budget"):
        try:
            check_unambiguous(typed.get(name) or "")
        except ValueError as error:
            raise InvalidFields({name: [f"{error}."]}) from None
    if typed.get("models"):
        typed["models"] = typed["models"].replace(",", " ").split()
        if not typed["models"]:
            raise InvalidFields({"models": ["Name a model, or leave this blank for all."]})
    return typed | {name: typed[name] or "" for name in ("name", "note") if name in typed}
