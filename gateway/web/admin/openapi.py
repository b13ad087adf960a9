"""The admin API's OpenAPI document."""

import functools
import re
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin

from gateway.apis.openapi import ANY_OBJECT, FLAG, TEXT, WHOLE, list_of, named, object_of, one_of, or_null
from gateway.config.fields import Amount
from gateway.jsontext import Json
from gateway.web.admin.operations import OPERATIONS, Operation
from gateway.web.openapi import MONEY, REPLIES, TIME

_KEY = {
    **dict.fromkeys(("id", "organisation", "name", "ends_with"), TEXT),
    **dict.fromkeys(("concurrency", "requests_per_minute", "tokens_per_minute"), or_null(WHOLE)),
    "state": one_of("active", "expired", "revoked"),
    "created_at": TIME,
    "expires_at": or_null(TIME),
    "models": or_null(list_of(TEXT)),
    "monthly_budget": or_null(MONEY),
    "in_flight": WHOLE,
    "month_spent": MONEY,
}
_PROBLEMS = {"type": "object", "additionalProperties": list_of(TEXT)}
_REPLIES = {
    "Organisation": REPLIES["Usage"]["properties"]["organisation"],
    "Sums": REPLIES["Sums"],
    "Record": REPLIES["Record"],
    "Key": object_of(**_KEY),
    "NewKey": object_of(key=TEXT, **_KEY),
    "Credit": object_of(organisation=TEXT, amount=MONEY, balance=MONEY, repeated=FLAG),
    "LedgerEntry": object_of(
        id=WHOLE, time=TIME, amount=MONEY, generation_id=or_null(TEXT), note=or_null(TEXT)
    ),
    "Refusals": object_of(organisation=or_null(TEXT), reason=TEXT, count=WHOLE),
    "Change": object_of(
        id=WHOLE,
        time=TIME,
        interface=TEXT,
        action=TEXT,
        organisation=TEXT,
        key_id=or_null(TEXT),
        details=ANY_OBJECT,
    ),
    "Error": object_of(
        type=one_of("error"), error=object_of({"fields": _PROBLEMS}, type=TEXT, message=TEXT), request_id=TEXT
    ),
}
_ERRORS = {
    "400": "The request is not valid; `error.fields` names the wrong fields.",
    "401": "The admin secret is missing or wrong.",
    "404": "There is no such organisation, key or record.",
    "409": "The name is taken, the idempotency key was used for something else, or `expected` does not hold.",
    "default": "Another failure. After a 429 or 503, try again.",
}


def document(root: str) -> Json:
    return _document() | {"servers": [{"url": root}]}


@functools.cache
def _document() -> Json:
    plugin: Any = MarshmallowPlugin(schema_name_resolver=lambda _: "")
    spec = APISpec("messages-gateway admin API", "1", "3.1.0", [plugin], security=[{"secret": []}])
    plugin.map_to_openapi_type(Amount, "string", "decimal")
    spec.components.security_scheme("secret", {"type": "http", "scheme": "bearer"})
    for name, schema in _REPLIES.items():
        spec.components.schema(name, schema)
    for operation in OPERATIONS:
        spec.path(operation.path, operations={operation.method.lower(): _described(operation, plugin)})
    return spec.to_dict()


def _described(operation: Operation, plugin: Any) -> Json:
    parameters: list[Json] = [
        {"in": "path", "name": name, "required": True, "schema": TEXT}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    parameters += [
        {"in": "query", "schema": each} for each in (operation.query, operation.paging) if each.fields
    ]
    if operation.is_idempotent:
        parameters.append({"in": "header", "name": "Idempotency-Key", "schema": TEXT})
    reply = named(operation.reply)
    if operation.paging.fields:
        reply = object_of(data=list_of(reply), next=or_null(TEXT))
    responses = {str(operation.status): _content(reply, description="Success.")}
    responses |= {
        status: _content(named("Error"), description=meaning) for status, meaning in _ERRORS.items()
    }
    described = {
        "operationId": operation.id,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": responses,
    }
    if operation.body:
        return described | {"requestBody": _content(plugin.converter.schema2jsonschema(operation.body))}
    return described


def _content(schema: Json, **more: str) -> Json:
    return {"content": {"application/json": {"schema": schema}}, **more}
