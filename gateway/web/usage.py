"""An organisation's own limits, balance and usage."""

from typing import Any

from flask import Response, request

from gateway.accounts import clock
from gateway.accounts.reports import Scope
from gateway.errors import NotFound
from gateway.relay.visit import Visit
from gateway.web.endpoint import Routes
from gateway.web.schemas import UsageQuery, load

_COSTLIEST: dict[str, Any] = {"sort": "cost", "limit": 1000}


def add_routes(routes: Routes) -> None:
    reports = routes.services.accounts.reports

    @routes.add("GET", "/v1/usage")
    def usage(visit: Visit) -> Response:
        assert visit.caller
        query = load(UsageQuery(), request.args.to_dict())
        since = query.get("since", clock.parse_moment(f"{clock.month_of(clock.now())}-01"))
        scope = Scope(organisation_id=visit.caller.organisation, since=since, until=query.get("until"))
        is_open_ended = query["by"] in ("user", "session")
        return routes.json(
            visit,
            {
                "organisation": reports.organisation(id=visit.caller.organisation),
                "since": clock.iso(since),
                "until": scope.until and clock.iso(scope.until),
                "total": reports.sums(scope)[0],
                "usage": reports.sums(scope, [query["by"]], **_COSTLIEST if is_open_ended else {}),
            },
        )

    @routes.add("GET", "/v1/usage/<generation_id>")
    def usage_record(visit: Visit, generation_id: str) -> Response:
        assert visit.caller
        if record := reports.record(generation_id, visit.caller.organisation):
            return routes.json(visit, record)
        raise NotFound("Your organisation has no usage record with that generation id.")
