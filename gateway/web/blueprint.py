"""The gateway's routes."""

import functools
from collections import defaultdict

from flask import Blueprint, Flask, Response, request, url_for
from flask.blueprints import BlueprintSetupState

from gateway.apis import APIS
from gateway.errors import NotFound, WrongMethod
from gateway.web import generation, health, models, usage
from gateway.web.state import AppState
from gateway.web.views import DEFAULT_API, app_state, json_response, public

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"}


def new_blueprint(name: str) -> Blueprint:
    blueprint = Blueprint(name, __name__)
    get, post = (
        functools.partial(method, strict_slashes=False, provide_automatic_options=False)
        for method in (blueprint.get, blueprint.post)
    )
    for api in APIS.values():
        post(api.inbound.PATH, endpoint=api.name)(generation.generation_view(api.inbound))
    post("/v1/messages/count_tokens")(generation.count_tokens)
    get("/v1/models")(models.list_models)
    get("/v1/models/<path:id>")(models.get_model)
    get("/v1/usage")(usage.get_usage)
    get("/v1/usage/<generation_id>")(usage.get_record)
    get("/healthz")(health.healthz)
    get("/readyz")(health.readyz)
    get("/openapi.json")(openapi_document)
    return blueprint


def register(blueprint: Blueprint, app: Flask, state: AppState, prefix: str, *, owns_app: bool) -> None:
    """Also adds the routes that this app's settings turn on. A host app may have an /admin of its own."""
    app.register_blueprint(blueprint, url_prefix=prefix)
    setup, settings = blueprint.make_setup_state(app, {"url_prefix": prefix}), state.settings
    # These are imported late, so that a worker pays only for those in use.
    if settings.metrics_token:
        from gateway.web import metrics

        setup.add_url_rule("/metrics", view_func=metrics.metrics, strict_slashes=False)
    if settings.admin_secret:
        from gateway.web import admin

        admin.add_routes(setup, settings.admin_secret)
    _add_fallbacks(setup, owns_app)
    if settings.admin_secret or state.authorise_console:  # after the fallbacks: its errors are pages
        from gateway.web import console

        console.add_routes(setup, state)
    if settings.cors_origins:
        from gateway.web import cors

        cors.allow_origins(app, prefix, settings.cors_origins)


@public
def openapi_document() -> Response:
    from gateway.web import openapi  # imported late: few workers need it

    return json_response(openapi.document(url_for(".openapi_document").removesuffix("/openapi.json")))


@public
def _not_found(rest: str = "") -> Response:
    if "/v1/v1/" in request.path:
        raise NotFound("The path has /v1 twice. Take /v1 off the base URL: the client adds it.")
    if any(f"/v1{request.path}" == api.inbound.PATH for api in APIS.values()):
        raise NotFound("The path lacks /v1. Add /v1 to the base URL, as OpenAI's and Vercel's SDKs need.")
    if "/admin/api/" in request.path:
        raise NotFound("There is no such operation, or GATEWAY_ADMIN_SECRET is not set.")
    raise NotFound(f"There is nothing at {request.path[:200]}. Messages go to POST /v1/messages.")


def _wrong_method(allowed: str, /, **_: str) -> Response:
    if request.method == "OPTIONS" and app_state().settings.cors_origins:
        return Response(status=204)  # a browser's preflight, to which flask-cors adds the headers
    raise WrongMethod(f"Use {allowed} here, not {request.method}.", headers={"Allow": allowed})


def _add_fallbacks(setup: BlueprintSetupState, owns_app: bool) -> None:
    """Flask's own 404 and 405 would go to the host app's error handlers, and are not JSON."""
    prefix, methods = setup.url_prefix or "", defaultdict[str, set[str]](set)
    for rule in setup.app.url_map.iter_rules():
        if rule.endpoint.startswith(f"{setup.name}."):
            methods[rule.rule.removeprefix(prefix)] |= rule.methods or set()
    inbound = {api.inbound.PATH: api.inbound for api in APIS.values()}
    for at, (path, taken) in enumerate(methods.items()):
        refuse = functools.partial(_wrong_method, ", ".join(sorted(taken - {"HEAD"})))
        view = public(refuse, inbound.get(path, DEFAULT_API))
        setup.add_url_rule(path, f"wrong_method_{at}", view, methods=_METHODS - taken, strict_slashes=False)
    # Without a prefix, other paths under /v1 may be the host's.
    ours = ["/v1/<path:rest>"] if prefix else ["/v1/messages/<path:rest>", "/v1/v1/<path:rest>"]
    if "/admin/api/openapi.json" in methods:
        ours.append("/admin/api/<path:rest>")
    for path in ["/", "/<path:rest>"] if owns_app else ours:
        setup.add_url_rule(path, "not_found", _not_found, methods=_METHODS)
