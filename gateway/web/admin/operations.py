"""The admin API's operations. Its routes and its OpenAPI document are both made from this list."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from marshmallow import Schema, fields

from gateway.accounts import schemas
from gateway.accounts.administration import Administration as Admin
from gateway.web.admin.paging import BeforeId, BeforeNumber, ByOffset

_NOTHING = Schema()
_ORGANISATION = "/organisations/{name}"
_KEY = f"{_ORGANISATION}/keys/{{id}}"


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    id: str
    summary: str
    # Given an Administration, the path's id and name, and then the fields of the body or the query.
    call: Callable[..., Any]
    reply: str  # of the whole reply, or of each row of a page
    status: int = 200
    body: Schema | None = None
    query: Schema = _NOTHING
    paging: Schema = _NOTHING
    cursor: str = "id"
    is_idempotent: bool = False  # takes an Idempotency-Key


class _Search(Schema):
    search = fields.String(metadata={"description": "A part of the name, whatever its case and accents."})


OPERATIONS = (
    Operation(
        "POST",
        "/organisations",
        "createOrganisation",
        "Make an organisation",
        Admin.create_organisation,
        "Organisation",
        201,
        body=schemas.OrganisationFields(),
        is_idempotent=True,
    ),
    Operation(
        "GET",
        "/organisations",
        "listOrganisations",
        "List the organisations",
        Admin.list_organisations,
        "Organisation",
        query=_Search(),
        paging=ByOffset(),
    ),
    Operation(
        "GET", _ORGANISATION, "getOrganisation", "Its limits and balance", Admin.organisation, "Organisation"
    ),
    Operation(
        "PATCH",
        _ORGANISATION,
        "updateOrganisation",
        "Rename it, suspend it or change its limits",
        Admin.update_organisation,
        "Organisation",
        body=schemas.OrganisationChanges(),
    ),
    Operation(
        "POST",
        f"{_ORGANISATION}/keys",
        "createKey",
        "Make a key, and show it this once",
        Admin.create_key,
        "NewKey",
        201,
        body=schemas.KeyFields(),
        is_idempotent=True,
    ),
    Operation(
        "GET", f"{_ORGANISATION}/keys", "listKeys", "List its keys", Admin.list_keys, "Key", paging=ByOffset()
    ),
    Operation("GET", _KEY, "getKey", "A key's limits and spending", Admin.key, "Key"),
    Operation("PATCH", _KEY, "updateKey", "Change a key", Admin.update_key, "Key", body=schemas.KeyFields()),
    Operation(
        "POST",
        f"{_KEY}/rotate",
        "rotateKey",
        "Replace its secret",
        Admin.rotate_key,
        "NewKey",
        201,
        is_idempotent=True,
    ),
    Operation(
        "DELETE",
        _KEY,
        "deleteKey",
        "Revoke a key and erase its hash",
        functools.partial(Admin.revoke_key, forget=True),
        "Key",
    ),
    Operation(
        "POST",
        f"{_ORGANISATION}/credit",
        "addCredit",
        "Add credit, or take some back",
        Admin.add_credit,
        "Credit",
        body=schemas.CreditFields(exclude=("idempotency_key",)),
        is_idempotent=True,
    ),
    Operation(
        "GET",
        f"{_ORGANISATION}/credit",
        "listLedger",
        "Its ledger, newest first",
        Admin.ledger,
        "LedgerEntry",
        paging=BeforeNumber(),
    ),
    Operation(
        "DELETE",
        f"{_ORGANISATION}/credit",
        "endPrepaid",
        "Write off its balance, and serve it without credit",
        Admin.end_prepaid,
        "Organisation",
    ),
    Operation(
        "GET",
        "/usage",
        "sumUsage",
        "Sums of usage, by the hour",
        Admin.usage,
        "Sums",
        query=schemas.UsageGrouping(),
        paging=ByOffset(),
    ),
    Operation(
        "GET",
        "/records",
        "listRecords",
        "Usage records, newest first",
        Admin.records,
        "Record",
        query=schemas.UsageFilters(),
        paging=BeforeId(),
        cursor="generation_id",
    ),
    Operation("GET", "/records/{id}", "getRecord", "One usage record", Admin.record, "Record"),
    Operation(
        "GET",
        "/refusals",
        "countRefusals",
        "Refusals by organisation and reason",
        Admin.refusals,
        "Refusals",
        query=schemas.UsageFilters(only=("organisation", "since", "until")),
        paging=ByOffset(),
    ),
    Operation(
        "GET",
        "/changes",
        "listChanges",
        "The log of changes, newest first",
        Admin.changes,
        "Change",
        query=schemas.UsageFilters(only=("organisation",)),
        paging=BeforeNumber(),
    ),
)
