"""One request's dealings with the books: its slot, its admission and its record."""

from collections.abc import Sequence

from gateway import jsontext
from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.entries import AdmissionRequest, Record, Settlement
from gateway.config import Model
from gateway.errors import ClientLeft, GatewayError
from gateway.money import Price
from gateway.relay import telemetry
from gateway.relay.attempt import Attempt
from gateway.relay.draft import Draft
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.translate.terms import Request


class RequestMeter:
    def __init__(self, services: Services, visit: Visit, request: Request) -> None:
        assert visit.caller
        self._services, self._visit, self._caller, self._request = services, visit, visit.caller, request
        self._accounts = services.accounts
        self._has_slot = False

    def take_slot(self) -> None:
        self._accounts.slots.acquire(self._caller.organisation, self._caller.concurrency)
        self._has_slot = True

    def admit(self, draft: Draft, models: Sequence[Model]) -> int | None:
        """Reserve for the dearest model that may answer. Returns the most tokens that the funds allow."""
        visit, caller, request = self._visit, self._caller, self._request
        cap = max(model.max_output for model in models)
        visit.grant = self._accounts.meter.admit(
            AdmissionRequest(
                visit.id,
                visit.started_at,
                caller.organisation,
                caller.key_id,
                draft.target.model.id,
                draft.target.endpoint.site.backend.name,
                request.dialect,
                _dearest(models),
                prompt_tokens=draft.prompt_tokens() if caller.pays or caller.token_limited else 0,
                max_tokens=min(request.max_tokens or cap, cap),
                choices=request.choices,
            )
        )
        return visit.grant.max_tokens

    def close(self, attempt: Attempt | None, error: GatewayError | None) -> GatewayError | None:
        """Settle for the last attempt that reached a back end, if any. Returns how the request ends."""
        record = None
        try:
            if self._visit.grant:
                record = self._record(attempt, error) if attempt else None
                settlement = Settlement(self._visit.id, self._caller.organisation, record)
                if not self._accounts.meter.settle(settlement) and attempt and not error:
                    # No answer counts as whole without its record. It is stored later, as what it became.
                    error = DatabaseUnavailable("the record is not yet stored")
                    record = settlement.record = self._record(attempt, error)
        finally:
            if self._has_slot:
                self._accounts.slots.release(self._caller.organisation)
        telemetry.report(self._accounts.counters, self._visit, error, record)
        if record:
            self._services.on_record(record)
        return error

    def _record(self, attempt: Attempt, error: GatewayError | None) -> Record:
        visit, model, reader = self._visit, attempt.target.model, attempt.reader
        left = isinstance(error, ClientLeft)
        record = Record(
            id=visit.id,
            started_at=visit.started_at,
            organisation=self._caller.organisation,
            key_id=self._caller.key_id,
            model=model.id,
            backend=attempt.target.endpoint.site.backend.name,
            dialect=self._request.dialect,
            outcome="client_left" if left else "error" if error else "ok",
            status=error.status if error else 200,
            first_token_ms=attempt.first_token_ms,
            duration_ms=visit.elapsed_ms,
            masked=jsontext.encode(attempt.draft.masked).decode() if attempt.draft.masked else None,
        )
        if reader and (not error or attempt.delivered or (left and reader.produced)):
            usage = reader.usage
            record.input_tokens, record.cached_tokens = usage.input_tokens, usage.cached_tokens
            record.output_tokens, record.estimated = usage.output_tokens, usage.estimated
            if model.price:
                record.cost = model.price.cost(usage.input_tokens, usage.cached_tokens, usage.output_tokens)
        return record


def _dearest(models: Sequence[Model]) -> Price | None:
    prices = [model.price for model in models if model.price]
    if not prices:
        return None
    prompt = max(max(price.input, price.cached_input) for price in prices)
    return Price(prompt, prompt, max(price.output for price in prices))
