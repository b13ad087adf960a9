"""What may be said about organisations, keys, credit and usage, through any interface."""

import datetime
from collections.abc import Mapping
from typing import Any

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from gateway.accounts import clock, names
from gateway.accounts.sums import GROUPS
from gateway.config.fields import Amount, OneOrMany, Whole, problems
from gateway.errors import InvalidFields

_LARGEST_LIMIT = 10**12


class OneLine(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        text = super()._deserialize(value, *args, **kwargs).strip()
        if not names.is_one_line(text):
            raise ValidationError(f"Must be one line of at most {names.LONGEST_NAME} printable characters.")
        return text


class OrganisationReference(fields.String):
    """The name of one that exists, which a host app may have given as any text, an integer or a UUID."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        try:
            return names.as_text(value)
        except TypeError:
            raise self.make_error("invalid") from None


class OrganisationName(OneLine, OrganisationReference):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        if not names.fold(name := super()._deserialize(value, *args, **kwargs)):
            raise ValidationError("An organisation needs a name.")
        return name


class StoredText(fields.String):
    """Text to look for, as it was given or as it is stored."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        text = super()._deserialize(value, *args, **kwargs)
        return text if names.is_one_line(text) and text == text.strip() else names.storable(text)


class Timestamp(fields.String):
    """An ISO date or time, in UTC unless it says otherwise. It is loaded as milliseconds."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        text = value.isoformat() if isinstance(value, datetime.date) else value
        try:
            return clock.parse_moment(super()._deserialize(text, *args, **kwargs))
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


class GroupList(fields.String):
    """A list of groups, or their names between commas."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        groups = list(dict.fromkeys(text.lower().replace(",", " ").split()))
        for group in groups:
            if group not in GROUPS:
                raise ValidationError(f"{group!r} is not one of {', '.join(GROUPS)}.")
        return groups


def _about(description: str) -> dict[str, Any]:
    return {"metadata": {"description": description}}


def _limit(description: str) -> fields.Integer:
    return Whole(
        allow_none=True,
        validate=validate.Range(1, _LARGEST_LIMIT, error="Must be from {min} to {max}."),
        error_messages={"invalid": "Write a whole number with no separator, like 10000."},
        **_about(description),
    )


def _in_the_future(moment: int) -> None:
    if moment <= clock.now():
        raise ValidationError(f"{clock.iso(moment)} has already passed.")


class LimitFields(Schema):
    """None removes a limit. An organisation then follows the deployment's default."""

    concurrency = _limit("Requests in flight at once.")
    requests_per_minute = _limit("Requests a minute.")
    tokens_per_minute = _limit("Tokens a minute.")
    monthly_budget = Amount(allow_none=True, **_about("The most it may spend in a calendar month (UTC)."))


class OrganisationFields(LimitFields):
    name = OrganisationName(required=True)


class OrganisationChanges(LimitFields):
    name = OrganisationName()
    suspended = fields.Boolean()
    expected = fields.Nested(
        LimitFields,
        **_about("Change nothing unless it has these limits of its own now; null stands for none."),
    )


class KeyFields(LimitFields):
    name = OneLine()
    models = OneOrMany(
        OneLine(validate=validate.Length(min=1)),
        allow_none=True,
        validate=validate.Length(1, 100, error="Name from {min} to {max} models, or give null for all."),
        **_about("Patterns such as qwen*. Null allows every model."),
    )
    expires = Timestamp(allow_none=True, validate=_in_the_future, **_about("An ISO date or time."))


class NewKeyFields(KeyFields):
    idempotency_key = OneLine(allow_none=True, validate=validate.Length(min=1))


class CreditFields(Schema):
    amount = Amount(
        signed=True,
        required=True,
        error_messages=dict.fromkeys(("required", "null"), "Write an amount, like 50 or -12.50."),
        **_about("A negative amount takes credit back."),
    )
    note = OneLine(load_default="")
    idempotency_key = OneLine(load_default=None, validate=validate.Length(min=1))


class UsageFilters(Schema):
    organisation = OrganisationReference(**_about("An organisation's name."))
    key = OneLine(**_about("A key's id."))
    model = OneLine()
    user = StoredText()
    session = StoredText()
    since = Timestamp(**_about("From this ISO date or time on."))
    until = Timestamp(**_about("Up to this date or time, which is not included."))

    @validates_schema
    def check_order(self, data: dict[str, Any], **_: Any) -> None:
        if {"since", "until"} <= data.keys() and data["since"] >= data["until"]:
            raise ValidationError("It is not included, so it must be later than since.", "until")


class UsageGrouping(UsageFilters):
    by = GroupList(**_about(f"Any of {','.join(GROUPS)}. The default is organisation."))
    sort = fields.String(validate=validate.OneOf(["cost", "requests"]), **_about("The highest comes first."))


def load_fields(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        loaded: dict[str, Any] = schema.load(given)
    except ValidationError as error:
        found: dict[str, list[str]] = {}
        for path, message in problems(error.messages):
            found.setdefault(names.printable(path, 60), []).append(names.printable(message, 300))
        raise InvalidFields(found) from None
    return loaded
