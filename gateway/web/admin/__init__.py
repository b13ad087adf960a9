"""The admin API at /admin/api: JSON in and out of Administration."""

import functools
import json
from decimal import Decimal
from typing import Any

from flask import Response, request, url_for
from flask.blueprints import BlueprintSetupState

from gateway.accounts.schemas import load_fields
from gateway.errors import InvalidFields, InvalidRequest, TooLarge, as_gateway_error
from gateway.jsontext import Json
from gateway.relay.request_info import RequestInfo
from gateway.web import headers
from gateway.web.admin.operations import OPERATIONS, Operation
from gateway.web.admin.paging import page
from gateway.web.admin.secret import SecretCheck
from gateway.web.upload import FlaskUpload
from gateway.web.views import DEFAULT_API, app_state, json_response, public

ROOT = "/admin/api"

_LARGEST_BODY = 2**20
_NO_STORE = [("Cache-Control", "no-store")]


def add_routes(setup: BlueprintSetupState, admin_secret: str) -> None:
    add = functools.partial(setup.add_url_rule, strict_slashes=False, provide_automatic_options=False)
    secret = SecretCheck(admin_secret)
    for operation in OPERATIONS:
        rule = ROOT + operation.path.replace("{", "<").replace("}", ">")
        add(
            rule,
            f"admin_{operation.id}",
            functools.partial(_serve, secret, operation),
            methods=[operation.method],
        )
    add(f"{ROOT}/openapi.json", "admin_openapi", _openapi_document, methods=["GET"])


@public
def _openapi_document() -> Response:
    from gateway.web.admin import openapi  # imported late: few workers need it

    return json_response(openapi.document(url_for(".admin_openapi").removesuffix("/openapi.json")))


def _serve(secret: SecretCheck, operation: Operation, /, **path: str) -> Response:
    try:
        secret.check(request)
        return json_response(_perform(operation, path), operation.status, _NO_STORE)
    except Exception as failure:
        info = RequestInfo.now(request.path, None, None)
        error = as_gateway_error(failure, info.id)
        body = DEFAULT_API.error_body(error, info.id)
        if isinstance(error, InvalidFields):
            body["error"]["fields"] = error.fields
        return json_response(body, error.status, headers.of_failure(info, error) + _NO_STORE)


def _perform(operation: Operation, path: dict[str, str]) -> Any:
    # Servers decode %2F before routing, so the name `a/keys` would reach the keys of `a`.
    if "%2f" in request.environ.get("RAW_URI", "").partition("?")[0].lower():
        raise InvalidRequest("Put - in the path instead of a name with a slash, and add ?name=THE-NAME.")
    query = {name: ",".join(values) for name, values in request.args.lists()}
    if path.get("name") == "-":
        path["name"] = query.pop("name", "-")
    admin = app_state().accounts.administration("api")
    call = functools.partial(operation.call, admin, *(path[part] for part in ("id", "name") if part in path))

    paging = load_fields(operation.paging, {n: query.pop(n) for n in operation.paging.fields if n in query})
    if unknown := query.keys() - operation.query.fields:
        raise InvalidFields({name[:60]: ["Unknown parameter."] for name in unknown})
    if paging:
        return page(functools.partial(call, **query), paging, operation.cursor)
    fields = query | _body(operation)
    if operation.is_idempotent and (key := request.headers.get("Idempotency-Key")) is not None:
        fields["idempotency_key"] = key
    return call(**fields)


def _body(operation: Operation) -> Json:
    if not operation.body:
        return {}
    text = FlaskUpload(request, app_state().settings.client_timeout).read(_check_size)
    try:
        body = json.loads(text or b"{}", parse_float=Decimal)
    except (ValueError, RecursionError, ArithmeticError):
        body = None
    if not isinstance(body, dict):
        raise InvalidRequest("The body must be a JSON object.")
    return body


def _check_size(size: int) -> None:
    if size > _LARGEST_BODY:
        raise TooLarge("The body is larger than 1 MiB.")
