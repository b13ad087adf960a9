"""The query strings of the API's routes."""

from marshmallow import fields, validate

from gateway.accounts.reports import GROUPS
from gateway.accounts.schemas import Timestamp
from gateway.apis.validation import Lenient


class ModelsQuery(Lenient):
    limit = fields.Integer(validate=validate.Range(1, 1000))
    after_id = fields.String()
    before_id = fields.String()


class UsageQuery(Lenient):
    since = Timestamp()
    until = Timestamp()
    by = fields.String(load_default="model", validate=validate.OneOf(GROUPS))
