"""Probes for load balancers. They need no key, say nothing private, and are not logged while all is well."""

from flask import Response

from gateway.errors import Unavailable
from gateway.relay.visit import Visit
from gateway.web.endpoint import Routes, json_response


def add_routes(routes: Routes) -> None:
    @routes.add("GET", "/healthz", public=True)
    def healthz(visit: Visit) -> Response:
        return json_response({"status": "ok"})

    @routes.add("GET", "/readyz", public=True)
    def readyz(visit: Visit) -> Response:
        if routes.services.draining:
            raise Unavailable("The gateway is shutting down.")
        routes.services.accounts.check_ready()
        return json_response({"status": "ready"})
