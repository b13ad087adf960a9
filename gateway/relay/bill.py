"""One request's admission and its usage record."""

from collections.abc import Sequence

from gateway import jsontext
from gateway.accounts.callers import Caller
from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.entries import Admission, AdmissionRequest, Record, Settlement
from gateway.accounts.meter import Meter
from gateway.config import Model
from gateway.conversation.request import Request
from gateway.errors import ClientLeft, GatewayError
from gateway.money import dearest
from gateway.relay.attempt import Attempt
from gateway.relay.prompt import Prompt
from gateway.relay.request_info import RequestInfo


class Bill:
    def __init__(
        self, meter: Meter, info: RequestInfo, caller: Caller, request: Request, models: Sequence[Model]
    ) -> None:
        self.admission: Admission | None = None
        self._meter, self._info, self._caller = meter, info, caller
        self._request, self._models = request, models

    def admit(self, prompt: Prompt) -> int | None:
        """Reserve for the dearest model that may answer. Returns the most tokens that the funds allow."""
        if not self.admission:
            info, caller, request = self._info, self._caller, self._request
            cap = max(model.max_output for model in self._models)
            tokens = prompt.rough_tokens() if caller.pays or caller.token_limited else 0
            self.admission = self._meter.admit(
                AdmissionRequest(
                    info.id,
                    info.started_at,
                    caller.organisation,
                    caller.key_id,
                    prompt.target.model.id,
                    prompt.target.backend.name,
                    request.api,
                    dearest((model.price for model in self._models), tokens),
                    prompt_tokens=tokens,
                    max_tokens=min(request.max_tokens or cap, cap),
                    choices=request.choices,
                )
            )
        return self.admission.max_tokens

    def settle(
        self, attempt: Attempt | None, error: GatewayError | None
    ) -> tuple[Record | None, GatewayError | None]:
        """Settle for the last attempt that reached a back end, if any. Also returns how the request ends."""
        if not self.admission:
            return None, error
        record = self._record(attempt, error) if attempt else None
        settlement = Settlement(self._info.id, self._caller.organisation, record)
        if not self._meter.settle(settlement) and attempt and not error:
            # An answer is not finished until its record is stored. The record follows later, as a failure.
            error = DatabaseUnavailable("the record is not yet stored")
            record = settlement.record = self._record(attempt, error)
        return record, error

    def _record(self, attempt: Attempt, error: GatewayError | None) -> Record:
        info, model, masked = self._info, attempt.target.model, attempt.prompt.masked
        record = Record(
            id=info.id,
            started_at=info.started_at,
            organisation=self._caller.organisation,
            key_id=self._caller.key_id,
            model=model.id,
            backend=attempt.target.backend.name,
            dialect=self._request.api,
            outcome="client_left" if isinstance(error, ClientLeft) else "error" if error else "ok",
            status=error.status if error else 200,
            first_token_ms=info.ms_until(attempt.first_token_at) if attempt.first_token_at else None,
            duration_ms=info.ms_until(),
            masked=jsontext.encode(masked).decode() if masked else None,
        )
        if usage := attempt.usage:
            record.input_tokens, record.cached_tokens = usage.input_tokens, usage.cached_tokens
            record.output_tokens, record.estimated = usage.output_tokens, usage.estimated
            record.cache_write_tokens, record.searches = usage.cache_write_tokens, usage.searches
            if model.price:
                record.cost = model.price.cost_of(usage)
        return record
