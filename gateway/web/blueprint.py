"""Gathers one gateway's routes."""

from flask import Blueprint, Response, request, url_for

from gateway.errors import NotFound
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.web import generation, health, models, usage
from gateway.web.endpoint import Authenticate, Routes, json_response


def new_blueprint(name: str, services: Services, authenticate: Authenticate | None) -> Blueprint:
    routes = Routes(Blueprint(name, __name__), services, authenticate)
    for module in (generation, models, usage, health):
        module.add_routes(routes)

    # The operator's parts are imported late, so that a worker pays only for those in use.
    if metrics_token := services.settings.metrics_token:
        from gateway.web import metrics

        metrics.add_routes(routes, metrics_token)
    if admin_secret := services.settings.admin_secret:
        from gateway.web import console

        console.add_routes(routes, admin_secret)

    @routes.add("GET", "/openapi.json", public=True)
    def openapi_document(visit: Visit) -> Response:
        from gateway.web import openapi

        return json_response(openapi.document(url_for(".openapi_document").removesuffix("/openapi.json")))

    @routes.add(None, "/v1/v1/<path:rest>", public=True)
    def doubled_version(visit: Visit, rest: str) -> Response:
        raise NotFound("The path has /v1 twice. Take /v1 off the base URL: the client adds it.")

    return routes.blueprint


def unknown_paths(name: str, services: Services, *rules: str) -> Blueprint:
    """Our 404, for the paths that are surely not a host app's."""
    routes = Routes(Blueprint(name, __name__), services, None)

    @routes.add(None, *rules, public=True)
    def unknown_path(visit: Visit, rest: str = "") -> Response:
        raise NotFound(f"There is nothing at {request.path[:200]}. Messages go to POST /v1/messages.")

    return routes.blueprint
