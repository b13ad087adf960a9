"""What the console's forms and addresses may hold. The rules themselves are the Directory's."""

from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, pre_load, validate

from gateway.money import parse_amount
from gateway.web.schemas import Moment


class Form(Schema):
    """A blank field is an absent one."""

    class Meta:
        unknown = EXCLUDE

    @pre_load
    def drop_blanks(self, data: dict[str, str], **_: Any) -> dict[str, str]:
        return {name: value.strip() for name, value in data.items() if value.strip()}


class Amount(fields.Field[int]):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> int:
        try:
            return parse_amount(value)
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


class Patterns(fields.Field[list[str]]):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[str]:
        if patterns := value.replace(",", " ").split():
            return list(patterns)
        raise ValidationError("Name a model, or leave this blank for all.")


def line() -> fields.String:
    return fields.String(
        load_default=None, validate=validate.Regexp(r"[^\0-\x1f]*\Z", error="Not printable.")
    )


def _limit() -> fields.Integer:
    return fields.Integer(load_default=None, error_messages={"invalid": "Write a whole number, like 600."})


class Filters(Form):
    organisation = line()
    model = line()


class NewOrganisation(Form):
    name = fields.String(load_default="")


class Limits(Form):
    concurrency = _limit()
    requests_per_minute = _limit()
    tokens_per_minute = _limit()
    monthly_budget = Amount(load_default=None)


class Suspension(Form):
    suspended = fields.Boolean(required=True)


class Credit(Form):
    amount = Amount(required=True, error_messages={"required": "Write an amount, like 50 or -12.50."})
    note = fields.String()


class NewKey(Form):
    name = fields.String()
    models = Patterns()
    monthly_budget = Amount()
    expires_at = Moment()


class Revocation(Form):
    id = fields.String(required=True)
