"""Probes for load balancers. They need no key, say nothing private, and are not logged while all is well."""

from flask import Response

from gateway.errors import Unavailable
from gateway.web.views import app_state, json_response, public


@public
def healthz() -> Response:
    return json_response({"status": "ok"})


@public
def readyz() -> Response:
    if app_state().intake.is_draining:
        raise Unavailable("The gateway is shutting down.")
    app_state().accounts.check_ready()
    return json_response({"status": "ready"})
