"""The OpenAPI document. Requests are described by the schemas and types that check them."""

import functools
from collections.abc import Sequence
from typing import Any

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from marshmallow import Schema, fields
from msgspec import inspect

from gateway import errors
from gateway.accounts.reports import GROUPS
from gateway.translate.messages.blocks import Body
from gateway.web import schemas

Json = dict[str, Any]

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
    errors.Unavailable: "No back end is available, the database is away, or the gateway is shutting down.",
    errors.BackendSilent: "The back end was silent for too long.",
}
_ANY_ROUTE = (405, 500)
_WITH_KEY = (*_ANY_ROUTE, 401, 403, 503)
_GENERATING = tuple(error.status for error in _ERRORS)

_TEXT, _WHOLE, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_TIME = _TEXT | {"format": "date-time"}
_MONEY = _TEXT | {"pattern": r"^-?\d+\.\d+$"}
_PLAIN_TYPES: dict[type, Json] = {
    inspect.StrType: _TEXT,
    inspect.IntType: _WHOLE,
    inspect.BoolType: _FLAG,
    inspect.DictType: {"type": "object"},
    inspect.NoneType: {"type": "null"},
    inspect.RawType: {},
    inspect.AnyType: {},
}


def _object(optional: Json | None = None, /, **required: Json) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _one_of(*values: str) -> Json:
    return _TEXT | {"enum": list(values)}


def _or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


_TOKENS_AND_COST = {"input_tokens": _WHOLE, "cached_tokens": _WHOLE, "output_tokens": _WHOLE, "cost": _MONEY}
_REPLIES = {
    "Reply": _object(
        id=_TEXT,
        type=_one_of("message"),
        role=_one_of("assistant"),
        model=_TEXT,
        content=_list(
            {
                "oneOf": [
                    _object(type=_one_of("thinking"), thinking=_TEXT, signature=_TEXT),
                    _object(type=_one_of("text"), text=_TEXT),
                    _object(type=_one_of("tool_use"), id=_TEXT, name=_TEXT, input={"type": "object"}),
                ]
            }
        ),
        stop_reason=_one_of("end_turn", "max_tokens", "stop_sequence", "tool_use", "refusal"),
        stop_sequence=_or_null(_TEXT),
        usage=_object(
            input_tokens=_WHOLE,
            cache_creation_input_tokens=_WHOLE,
            cache_read_input_tokens=_WHOLE,
            output_tokens=_WHOLE,
        ),
    ),
    "TokenCount": _object(input_tokens=_WHOLE),
    "ChatCompletion": _object(
        id=_TEXT,
        object=_one_of("chat.completion"),
        created=_WHOLE,
        model=_TEXT,
        choices=_list(_object({"finish_reason": _or_null(_TEXT)}, index=_WHOLE, message={"type": "object"})),
        usage=_object(
            {"completion_tokens_details": _object(reasoning_tokens=_WHOLE)},
            prompt_tokens=_WHOLE,
            completion_tokens=_WHOLE,
            total_tokens=_WHOLE,
            prompt_tokens_details=_object(cached_tokens=_WHOLE),
        ),
    ),
    "Model": _object(
        id=_TEXT,
        type=_one_of("model"),
        object=_one_of("model"),
        display_name=_TEXT,
        created_at=_TIME,
        created=_WHOLE,
        owned_by=_TEXT,
        lifecycle=_TEXT,
        max_input_tokens=_or_null(_WHOLE),
        max_tokens=_WHOLE,
    ),
    "Models": _object(
        object=_one_of("list"),
        data=_list(_named("Model")),
        first_id=_or_null(_TEXT),
        last_id=_or_null(_TEXT),
        has_more=_FLAG,
    ),
    "Sums": _object(
        dict.fromkeys((*GROUPS, "key_name"), _or_null(_TEXT)),
        **dict.fromkeys(("cache_write_tokens", "searches", "unpriced"), _WHOLE),
        requests=_WHOLE,
        failed=_WHOLE,
        **_TOKENS_AND_COST,
        mean_first_token_ms=_or_null(_WHOLE),
        mean_duration_ms=_or_null(_WHOLE),
    ),
    "Usage": _object(
        organisation=_object(
            name=_TEXT,
            id=_TEXT,
            state=_one_of("active", "suspended"),
            concurrency=_WHOLE,
            requests_per_minute=_WHOLE,
            tokens_per_minute=_or_null(_WHOLE),
            in_flight=_WHOLE,
            balance=_or_null(_MONEY),
            reserved=_MONEY,
            monthly_budget=_or_null(_MONEY),
            month_spent=_MONEY,
        ),
        since=_TIME,
        until=_or_null(_TIME),
        total=_named("Sums"),
        usage=_list(_named("Sums")),
    ),
    "Record": _object(
        **dict.fromkeys(("generation_id", "organisation", "key_id", "model", "backend", "dialect"), _TEXT),
        started_at=_TIME,
        outcome=_one_of("ok", "error", "client_left", "lost"),
        status=_or_null(_WHOLE),
        **_TOKENS_AND_COST,
        estimated=_FLAG,
        first_token_ms=_or_null(_WHOLE),
        duration_ms=_or_null(_WHOLE),
        masked={"type": "object", "additionalProperties": _WHOLE},
        **dict.fromkeys(("key_name", "user", "session", "requested_model", "error"), _or_null(_TEXT)),
        cache_write_tokens=_WHOLE,
        searches=_WHOLE,
        helper_models=_list(_TEXT),
        priced=_or_null(_FLAG),
        attempts=_list({"type": "object"}),
    ),
    "Health": _object(status=_one_of("ok", "ready")),
    "Document": {"type": "object"},
    "Error": _object(
        type=_one_of("error"),
        error=_object(type=_one_of(*sorted({error.type for error in _ERRORS})), message=_TEXT),
        request_id=_TEXT,
    ),
    "ChatError": _object(
        error=_object(message=_TEXT, type=_TEXT, param=_or_null(_TEXT), code=_or_null(_TEXT)),
        request_id=_TEXT,
    ),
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
    _add_requests(spec, plugin)
    for name, schema in _REPLIES.items():
        spec.components.schema(name, schema)
    _add_routes(spec)
    return spec.to_dict()


def _add_requests(spec: APISpec, plugin: Any) -> None:
    structs: Json = {}
    body: Any = inspect.type_info(Body)
    parsed = {field.name: _of_type(field.type, structs) for field in body.fields}
    for name, schema in structs.items():
        spec.components.schema(name, schema)

    def describe(converter: object, field: fields.Field[Any], ret: Json) -> Json:
        # apispec takes a length for a string's unless it knows the field to be a list.
        if isinstance(field, schemas.Parsed | schemas.ChatMessages) and field.required:
            ret["minItems"], ret["maxItems"] = ret.pop("minLength"), ret.pop("maxLength")
        if isinstance(field, schemas.ChatMessages):
            return _list(_object(role=_TEXT))
        if isinstance(field, schemas.Parsed):
            or_null: Json = parsed[str(field.name)]
            return or_null["anyOf"][0] if field.required else or_null
        if field.required or not isinstance(field.parent, Schema) or _is_query(field.parent):
            return {}
        return _or_null({"$ref": ret.pop("$ref")}) if "$ref" in ret else {"type": [ret["type"], "null"]}

    plugin.converter.add_attribute_function(describe)
    spec.components.schema("MessagesRequest", schema=schemas.MessagesSchema)
    spec.components.schema("ChatRequest", schema=schemas.ChatSchema)


def _of_type(info: inspect.Type, structs: Json) -> Json:
    """Adds the structs that it meets to `structs`. msgspec.json.schema fails on a default that is a Raw."""
    match info:
        case inspect.StructType(cls=cls, fields=members):
            if (name := cls.__name__) not in structs:
                structs[name] = {}  # a block may hold blocks
                structs[name] = _object(
                    {m.name: _of_type(m.type, structs) for m in members if not m.required},
                    **{m.name: _of_type(m.type, structs) for m in members if m.required},
                )
            return _named(name)
        case inspect.Metadata(extra_json_schema=dict(described)):
            return described
        case inspect.UnionType(types=types):
            return {"anyOf": [_of_type(one, structs) for one in types]}
        case inspect.ListType(item_type=item):
            return _list(_of_type(item, structs))
    return _PLAIN_TYPES[type(info)]


def _is_query(schema: Schema) -> bool:
    """In a body, null is allowed and means absent; a query has no null."""
    return isinstance(schema, schemas.ModelsQuery | schemas.UsageQuery)


def _add_routes(spec: APISpec) -> None:
    def add(path: str, id: str, summary: str, reply: str, statuses: Sequence[int], **more: Any) -> None:
        operation = {"operationId": id, "summary": summary, "responses": _responses(reply, statuses)} | more
        spec.path(path, operations={"post" if "requestBody" in more else "get": operation})

    def body(name: str) -> Json:
        return {"required": True, "content": _json(name)}

    def query(schema: type[Schema]) -> list[Json]:
        return [{"in": "query", "schema": schema}]

    def in_path(name: str) -> list[Json]:
        return [{"in": "path", "name": name, "required": True, "schema": _TEXT}]

    messages, chat = body("MessagesRequest"), body("ChatRequest")
    add("/v1/messages", "createMessage", "Create a message", "Reply", _GENERATING, requestBody=messages)
    add(
        "/v1/messages/count_tokens",
        "countTokens",
        "Count the tokens of a request, free of charge",
        "TokenCount",
        (*_WITH_KEY, 400, 413, 429),
        requestBody=messages,
    )
    add(
        "/v1/chat/completions",
        "createChatCompletion",
        "Create a chat completion, in OpenAI's dialect",
        "ChatCompletion",
        _GENERATING,
        requestBody=chat,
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


def _responses(reply: str, statuses: Sequence[int]) -> Json:
    success: Json = {"description": "Success.", "content": _json(reply)}
    if reply in ("Reply", "ChatCompletion"):
        success["description"] = "The answer; with `stream`, as events, of which the last may be an error."
        success["content"]["text/event-stream"] = {"schema": _TEXT}
    shape = "ChatError" if reply == "ChatCompletion" else "Error"
    return {"200": success} | {
        str(error.status): {"description": meaning, "content": _json(shape)}
        for error, meaning in _ERRORS.items()
        if error.status in statuses
    }


def _json(name: str) -> Json:
    return {"application/json": {"schema": _named(name)}}
