"""The query strings of the API's routes."""

from typing import Any

from marshmallow import ValidationError, fields, validate

from gateway.accounts.clock import parse_moment
from gateway.accounts.reports import GROUPS
from gateway.apis.validation import Lenient


class Moment(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return parse_moment(value)
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


class ModelsQuery(Lenient):
    limit = fields.Integer(validate=validate.Range(1, 1000))
    after_id = fields.String()
    before_id = fields.String()


class UsageQuery(Lenient):
    since = Moment()
    until = Moment()
    by = fields.String(load_default="model", validate=validate.OneOf(GROUPS))
