"""The OpenAPI document. Requests are described by the schemas and types that check them."""

import functools
from collections.abc import Sequence
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from marshmallow import Schema

from gateway import errors
from gateway.accounts.reports import GROUPS
from gateway.apis import APIS
from gateway.apis.openapi import FLAG, TEXT, WHOLE, list_of, named, object_of, one_of, or_null
from gateway.jsontext import Json
from gateway.web import schemas

_ERRORS: dict[type[errors.GatewayError], str] = {
    errors.InvalidRequest: "The request is not valid, the prompt is too long, or the back end refused it.",
    errors.Unauthenticated: "There is no key, or it is not known.",
    errors.OutOfFunds: "The credit or a budget is used up.",
    errors.Forbidden: "The key is revoked or expired, its organisation suspended, or the model not allowed.",
    errors.NotFound: "There is no such model or record.",
    errors.WrongMethod: "The path takes another method.",
    errors.TooLarge: "The body is too large for the gateway or the back end.",
    errors.RateLimited: "Too many requests are in flight, or a per-minute limit is reached.",
    errors.GatewayError: "The gateway itself failed.",
    errors.BackendFailed: "The back end failed, or sent what cannot be translated.",
    errors.Unavailable: "There is no back end, database or memory for it, or the gateway is stopping.",
    errors.BackendSilent: "The back end was silent for too long.",
}
_ANY_ROUTE = (405, 500)
_WITH_KEY = (*_ANY_ROUTE, 401, 403, 503)
_GENERATING = tuple(error.status for error in _ERRORS)

TIME = TEXT | {"format": "date-time"}
MONEY = TEXT | {"pattern": r"^-?\d+\.\d+$"}
_TOKENS_AND_COST = {"input_tokens": WHOLE, "cached_tokens": WHOLE, "output_tokens": WHOLE, "cost": MONEY}
REPLIES = {
    "TokenCount": object_of(input_tokens=WHOLE),
    "Model": object_of(
        id=TEXT,
        type=one_of("model"),
        object=one_of("model"),
        display_name=TEXT,
        created_at=TIME,
        created=WHOLE,
        owned_by=TEXT,
        lifecycle=TEXT,
        max_input_tokens=or_null(WHOLE),
        max_tokens=WHOLE,
        is_default=FLAG,
    ),
    "Models": object_of(
        object=one_of("list"),
        data=list_of(named("Model")),
        first_id=or_null(TEXT),
        last_id=or_null(TEXT),
        has_more=FLAG,
    ),
    "Sums": object_of(
        dict.fromkeys((*GROUPS, "key_name"), or_null(TEXT)),
        **dict.fromkeys(("cache_write_tokens", "searches", "unpriced"), WHOLE),
        requests=WHOLE,
        failed=WHOLE,
        **_TOKENS_AND_COST,
        mean_first_token_ms=or_null(WHOLE),
        mean_duration_ms=or_null(WHOLE),
    ),
    "Usage": object_of(
        organisation=object_of(
            name=TEXT,
            id=TEXT,
            state=one_of("active", "suspended"),
            concurrency=WHOLE,
            requests_per_minute=WHOLE,
            tokens_per_minute=or_null(WHOLE),
            in_flight=WHOLE,
            balance=or_null(MONEY),
            reserved=MONEY,
            monthly_budget=or_null(MONEY),
            month_spent=MONEY,
        ),
        since=TIME,
        until=or_null(TIME),
        total=named("Sums"),
        usage=list_of(named("Sums")),
    ),
    "Record": object_of(
        **dict.fromkeys(("generation_id", "organisation", "key_id", "model", "backend", "dialect"), TEXT),
        started_at=TIME,
        outcome=one_of("ok", "error", "client_left", "lost"),
        status=or_null(WHOLE),
        **_TOKENS_AND_COST,
        estimated=FLAG,
        first_token_ms=or_null(WHOLE),
        duration_ms=or_null(WHOLE),
        masked={"type": "object", "additionalProperties": WHOLE},
        **dict.fromkeys(("key_name", "user", "session", "requested_model", "error"), or_null(TEXT)),
        cache_write_tokens=WHOLE,
        searches=WHOLE,
        helper_models=list_of(TEXT),
        priced=or_null(FLAG),
        attempts=list_of({"type": "object"}),
    ),
    "Health": object_of(status=one_of("ok", "ready")),
    "Document": {"type": "object"},
}


def document(prefix: str) -> Json:
    """It is the same for every deployment, but for where the API is mounted."""
    return _document() | {"servers": [{"url": prefix or "/"}]}


@functools.cache
def _document() -> Json:
    plugin = MarshmallowPlugin()
    about = {"description": "The Anthropic Messages API on OpenAI Chat Completions back ends."}
    spec = APISpec(
        "messages-gateway", "1", "3.1.0", [plugin], info=about, security=[{"key": []}, {"bearer": []}]
    )
    spec.components.security_scheme("key", {"type": "apiKey", "in": "header", "name": "x-api-key"})
    spec.components.security_scheme("bearer", {"type": "http", "scheme": "bearer"})
    for api in APIS.values():
        for name, schema in api.inbound.schemas().items():
            is_own = name in ("request", "reply", "error")
            spec.components.schema(f"{api.name} {name}".title().replace(" ", "") if is_own else name, schema)
    for name, schema in REPLIES.items():
        spec.components.schema(name, schema)
    _add_routes(spec)
    return spec.to_dict()


def _add_routes(spec: APISpec) -> None:
    def add(path: str, id: str, summary: str, reply: str, statuses: Sequence[int], **more: Any) -> None:
        operation = {"operationId": id, "summary": summary, "responses": _responses(reply, statuses)} | more
        spec.path(path, operations={"post" if "requestBody" in more else "get": operation})

    def body(name: str) -> Json:
        return {"required": True, "content": _json(name)}

    def query(schema: type[Schema]) -> list[Json]:
        return [{"in": "query", "schema": schema}]

    def in_path(name: str) -> list[Json]:
        return [{"in": "path", "name": name, "required": True, "schema": TEXT}]

    for api in APIS.values():
        name = api.name.title()
        responses = _responses(f"{name}Reply", _GENERATING, f"{name}Error")
        responses["200"]["description"] = (
            "The answer; with `stream`, as events, of which the last may be an error."
        )
        responses["200"]["content"]["text/event-stream"] = {"schema": TEXT}
        summary = f"Get a model's answer, in the {name} API"
        add(
            api.inbound.PATH,
            f"create{name}",
            summary,
            "",
            (),
            requestBody=body(f"{name}Request"),
            responses=responses,
        )
    add(
        "/v1/messages/count_tokens",
        "countTokens",
        "Count the tokens of a request, free of charge",
        "TokenCount",
        (*_WITH_KEY, 400, 413, 429),
        requestBody=body("MessagesRequest"),
    )
    listing, finding = (*_WITH_KEY, 400), (*_WITH_KEY, 404)
    add(
        "/v1/models",
        "listModels",
        "List the models",
        "Models",
        listing,
        parameters=query(schemas.ModelsQuery),
    )
    add("/v1/models/{id}", "getModel", "Describe a model", "Model", finding, parameters=in_path("id"))
    add(
        "/v1/usage",
        "getUsage",
        "Your organisation's limits, credit and usage; by default, of this month",
        "Usage",
        listing,
        parameters=query(schemas.UsageQuery),
    )
    add(
        "/v1/usage/{generation_id}",
        "getRecord",
        "The usage record of one request",
        "Record",
        finding,
        parameters=in_path("generation_id"),
    )
    add("/healthz", "checkHealth", "Whether the worker lives", "Health", _ANY_ROUTE, security=[])
    add("/readyz", "checkReadiness", "Whether it can serve", "Health", (*_ANY_ROUTE, 503), security=[])
    add("/openapi.json", "getOpenApi", "This document", "Document", _ANY_ROUTE, security=[])


def _responses(reply: str, statuses: Sequence[int], shape: str = "MessagesError") -> Json:
    success: Json = {"description": "Success.", "content": _json(reply)}
    return {"200": success} | {
        str(error.status): {"description": meaning, "content": _json(shape)}
        for error, meaning in _ERRORS.items()
        if error.status in statuses
    }


def _json(name: str) -> Json:
    return {"application/json": {"schema": named(name)}}
