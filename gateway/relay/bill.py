"""One request's admission, its charges and its usage record."""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from gateway import jsontext
from gateway.accounts.callers import Caller
from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.entries import Admission, AdmissionRequest, Record, ReservationRequest, Settlement
from gateway.accounts.meter import Meter
from gateway.accounts.quota import FundsReserved, TooManyInFlight
from gateway.config import Model
from gateway.conversation.request import Request
from gateway.conversation.usage import NO_USAGE
from gateway.errors import ClientLeft, GatewayError
from gateway.money import Price, dearest, search_fee
from gateway.relay.attempt import Attempt
from gateway.relay.connection import ClientConnection
from gateway.relay.intake import Deadlines
from gateway.relay.prompt import Prompt
from gateway.relay.request_info import RequestInfo
from gateway.relay.turn import Admit, BackendFailure, Turn

_FREE = Price(0, 0, 0)


class Bill:
    def __init__(
        self,
        meter: Meter,
        info: RequestInfo,
        caller: Caller,
        request: Request,
        connection: ClientConnection,
        deadlines: Deadlines,
    ) -> None:
        self.admission: Admission | None = None
        self.usage = NO_USAGE  # of the turns that answer the client
        self.failures: list[BackendFailure] = []
        self.helper_models: list[str] = []
        self._meter, self._info, self._caller, self._request = meter, info, caller, request
        self._connection, self._deadlines = connection, deadlines
        self._helpers_usage, self._cost, self._is_priced = NO_USAGE, 0, True
        self._attempt: Attempt | None = None  # the one that the record describes
        self._first_token_at: float | None = None

    def admitter(self, request: Request, models: Sequence[Model], *, is_helper: bool = False) -> Admit:
        """For one turn. Its first prompt reserves for the dearest of the models that may answer."""
        admission: Admission | None = None
        reserved_fee = 0

        def admit(prompt: Prompt) -> int | None:
            nonlocal admission, reserved_fee
            fee = self._providers_fee(prompt)
            if not admission or fee > reserved_fee:  # a fallback may search where the first model cannot
                admission, reserved_fee = self._admit(prompt, request, models, fee, is_helper), fee
            return admission.max_tokens

        return admit

    def add(self, turn: Turn, *, is_helper: bool = False) -> None:
        """A turn has ended, well or not."""
        self.failures += turn.failures
        if not (attempt := turn.attempt):
            return
        model = attempt.target.model
        if not is_helper:
            self._first_token_at = self._first_token_at or attempt.first_token_at
        if not (is_helper and self._attempt):
            self._attempt = attempt
        if not attempt.usage:
            return
        if is_helper:
            self._helpers_usage += attempt.usage
            self.helper_models += [] if model.id in self.helper_models else [model.id]
        else:
            self.usage += attempt.usage
        self._cost += model.price.cost_of(attempt.usage) if model.price else 0
        self._is_priced &= bool(model.price)

    def reserve_searches(self, count: int, price: int) -> None:
        if self._caller.pays and (fee := count * search_fee(price)):
            more = ReservationRequest(self._info.id, self._caller.organisation, "", _FREE, 0, 0, fee=fee)
            self._ask(self._after_earlier_turns(more))

    def charge_search(self, price: int) -> None:
        self.usage = replace(self.usage, searches=self.usage.searches + 1)
        self._cost += search_fee(price)

    def settle(
        self, error: GatewayError | None, told: str | None
    ) -> tuple[Record | None, GatewayError | None]:
        """`told` is the error's message, fit to be stored. Also returns how the request ends."""
        if not self.admission:
            return None, error
        record = self._record(self._attempt, error, told) if self._attempt else None
        settlement = Settlement(self._info.id, self._caller.organisation, record)
        if not self._meter.settle(settlement) and self._attempt and not error:
            # An answer is not finished until its record is stored. The record follows later, as a failure.
            error = DatabaseUnavailable("the record is not yet stored")
            record = settlement.record = self._record(self._attempt, error, error.message)
        return record, error

    def _providers_fee(self, prompt: Prompt) -> int:
        """The most that the provider's own searches can cost a caller who pays."""
        price = prompt.target.model.price
        if not (self._caller.pays and price and price.search):
            return 0
        return prompt.bound_searches() * search_fee(price.search)

    def _admit(
        self, prompt: Prompt, request: Request, models: Sequence[Model], fee: int, is_helper: bool
    ) -> Admission:
        info, caller, target = self._info, self._caller, prompt.target
        is_limited = caller.pays or caller.token_limited
        if self.admission and not is_limited:
            return self.admission
        tokens = prompt.rough_tokens() if is_limited else 0
        largest = max(model.max_output for model in models)
        price = dearest((model.price for model in models), tokens)
        cap = largest if request.max_tokens is None else min(request.max_tokens or 1, largest)
        if self.admission:
            more = ReservationRequest(
                info.id, caller.organisation, target.model.id, price, tokens, cap, fee=fee
            )
            return self._ask(more if is_helper else self._after_earlier_turns(more))
        started = (
            info.id,
            info.started_at,
            caller.organisation,
            caller.key_id,
            target.model.id,
            target.backend.name,
        )
        user, api = info.user or self._request.user, self._request.api
        self.admission = self._ask(
            AdmissionRequest(*started, api, price, tokens, cap, request.choices, user, info.session, fee)
        )
        return self.admission

    def _after_earlier_turns(self, more: ReservationRequest) -> ReservationRequest:
        """What those really took replaces their reservation. A helper works while a turn is still open."""
        usage = self.usage + self._helpers_usage
        more.spent, more.used_tokens = (
            self._cost,
            usage.input_tokens + usage.cache_write_tokens + usage.output_tokens,
        )
        return more

    def _ask(self, entry: AdmissionRequest | ReservationRequest) -> Admission:
        """Other workers' requests may hold the slots, and running ones the funds; both come free."""
        tries = itertools.count()
        while True:
            try:
                return self._meter.admit(entry)
            except (TooManyInFlight, FundsReserved) as refusal:
                until = self._deadlines.funds if isinstance(refusal, FundsReserved) else self._deadlines.slot
                if not self._connection.back_off(next(tries), until):
                    raise

    def _record(self, attempt: Attempt, error: GatewayError | None, told: str | None) -> Record:
        info, masked, usage = self._info, attempt.prompt.masked, self.usage + self._helpers_usage
        model = attempt.target.model
        return Record(
            id=info.id,
            started_at=info.started_at,
            organisation=self._caller.organisation,
            key_id=self._caller.key_id,
            model=model.id,
            backend=attempt.target.backend.name,
            dialect=self._request.api,
            outcome="client_left" if isinstance(error, ClientLeft) else "error" if error else "ok",
            status=error.status if error else 200,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            searches=usage.searches,
            cost=self._cost,
            priced=self._is_priced and bool(model.price),
            estimated=usage.estimated,
            first_token_ms=info.ms_until(self._first_token_at) if self._first_token_at else None,
            duration_ms=info.ms_until(),
            masked=jsontext.encode(masked).decode() if masked else None,
            user=info.user or self._request.user,
            session=info.session,
            requested_model=self._request.model,
            helper_models=self.helper_models,
            error=told,
            attempts=[
                {"backend": f.backend, "model": f.model, "error": f.error.partition(":")[0]}
                for f in self.failures
            ],
        )
