"""The rules of admission and settlement, on the running totals of an organisation and its keys. No I/O."""

import math
from collections.abc import Iterable
from typing import Any

import msgspec

from gateway.accounts.clock import month_of
from gateway.accounts.entries import Admission, AdmissionRequest, Rate, Record, ReservationRequest
from gateway.accounts.rates import RateLimiter, RunningTotals
from gateway.config import Limits
from gateway.errors import Forbidden, OutOfFunds, RateLimited

# The prompt is reserved for by estimate; this covers the estimate's error and the chat template.
_PROMPT_MARGIN = 1.25
_TEMPLATE_TOKENS = 32
# A request waits for reserved funds sooner than have its answer capped below this.
_USEFUL_ANSWER = 4096

_ORGANISATION, _KEY = "Your organisation", "This key"


class TooManyInFlight(RateLimited):
    def __init__(self, limit: int, who: str = _ORGANISATION) -> None:
        super().__init__(f"{who} already has {limit} requests in flight, which is its limit.")


class RateExceeded(RateLimited):
    def __init__(self, who: str, what: str, limit: int, excess: float, rates: Admission) -> None:
        wait = max(1, math.ceil(excess / limit * 60))
        message = f"{who}'s limit of {limit} {what} a minute is reached. Try again in {wait} s."
        super().__init__(message, headers={"retry-after": str(wait)})
        self.rates = rates


class FundsReserved(RateLimited):
    """There is money left, and the request can start once a running one has ended."""

    def __init__(self, fund: str) -> None:
        message = f"{fund} is reserved by requests that are still running. Try again when one has ended."
        super().__init__(message, headers={"retry-after": "1"})


class Suspended(Forbidden):
    def __init__(self) -> None:
        super().__init__("Your organisation is suspended.")


class Revoked(Forbidden):
    def __init__(self) -> None:
        super().__init__("This API key has been revoked.")


class Unpriced(Forbidden):
    def __init__(self, model: str) -> None:
        super().__init__(f"The model {model} has no price, so it cannot be used on credit or a budget.")


class Hold(msgspec.Struct):
    """What an admitted request has taken until it is settled."""

    key_id: str
    reserved: int
    tokens: int
    admitted_at: int


class KeyTotals(RunningTotals):
    revoked_at: int | None


class Totals(RunningTotals):
    name: str
    suspended: bool
    balance: int | None


def spent_this_month(totals: Any, now: int) -> int:
    return int(totals.month_spent) if totals.month >= month_of(now) else 0


class Quota:
    """One organisation at one moment. A method that raises has taken nothing."""

    def __init__(self, totals: Totals, defaults: Limits, now: int) -> None:
        self.totals, self._now = totals, now
        self.organisation = RateLimiter(totals, defaults, now)

    def admit(self, request: AdmissionRequest, key: KeyTotals | None) -> tuple[Admission, Hold]:
        self._check_allowed(key)
        limiters = self._limiters(key)
        reserved, max_tokens = self._affordable(request, key)
        for who, limiter in limiters.items():
            if limiter.concurrency and limiter.totals.in_flight >= limiter.concurrency:
                raise TooManyInFlight(limiter.concurrency, who)
        tokens = max(request.prompt_tokens, 1)
        for who, limiter in limiters.items():
            totals = limiter.totals
            if (limit := limiter.request_limit) and (excess := totals.requests_used + 1 - limit) > 0:
                raise RateExceeded(who, "requests", limit, excess, _rates(limiters.values()))
        self._check_tokens(limiters, tokens)
        for limiter in limiters.values():
            limiter.take(tokens)
            limiter.totals.reserved += reserved
        return _rates(limiters.values(), max_tokens), Hold(request.key_id, reserved, tokens, self._now)

    def admit_count(self, key: KeyTotals | None) -> Admission:
        limiters = self._limiters(key)

        def rates() -> Admission:
            rate = _tightest(
                each.rate(each.request_limit, each.totals.counts_used) for each in limiters.values()
            )
            assert rate
            return Admission(rate)

        for who, limiter in limiters.items():
            if (limit := limiter.request_limit) and (excess := limiter.totals.counts_used + 1 - limit) > 0:
                raise RateExceeded(who, "token counts", limit, excess, rates())
        for limiter in limiters.values():
            limiter.totals.counts_used += bool(limiter.request_limit)
        return rates()

    def reserve_more(self, request: ReservationRequest, hold: Hold, key: KeyTotals | None) -> Admission:
        self._check_allowed(key)
        kept = hold.reserved if request.spent is None else request.spent
        more, max_tokens = self._affordable(request, key, held=hold.reserved, kept=kept)
        limiters = self._limiters(key)
        correction = 0 if request.used_tokens is None else request.used_tokens - hold.tokens
        self._check_tokens(limiters, request.prompt_tokens, correction)
        for limiter in limiters.values():
            limiter.totals.reserved += kept + more - hold.reserved
            limiter.correct_tokens(hold.admitted_at, correction + request.prompt_tokens)
        hold.reserved = kept + more
        hold.tokens += correction + request.prompt_tokens
        return _rates(limiters.values(), max_tokens)

    def release(self, hold: Hold, key: KeyTotals | None, record: Record | None) -> None:
        used = record.input_tokens + record.cache_write_tokens + record.output_tokens if record else None
        for limiter in self._limiters(key).values():
            limiter.give_back(hold.admitted_at, hold.tokens, used)
            limiter.totals.reserved -= hold.reserved

    def charge(self, cost: int, key: KeyTotals | None) -> None:
        for totals in (self.totals, key):
            if totals:
                totals.month_spent = spent_this_month(totals, self._now) + cost
                totals.month = max(totals.month, month_of(self._now))
        if self.totals.balance is not None:
            self.totals.balance -= cost

    def _check_tokens(self, limiters: dict[str, RateLimiter], tokens: int, correction: int = 0) -> None:
        for who, limiter in limiters.items():
            # A prompt larger than the whole limit waits for an empty bucket, not for ever.
            if tokens and (limit := limiter.token_limit):
                excess = max(limiter.totals.tokens_used + correction, 0) + min(tokens, limit) - limit
                if excess > 0:
                    raise RateExceeded(who, "tokens", limit, excess, _rates(limiters.values()))

    def _check_allowed(self, key: KeyTotals | None) -> None:
        if key and key.revoked_at is not None:
            raise Revoked
        if self.totals.suspended:
            raise Suspended

    def _limiters(self, key: KeyTotals | None) -> dict[str, RateLimiter]:
        own = {_KEY: RateLimiter(key, None, self._now)} if key else {}
        return own | {_ORGANISATION: self.organisation}

    def _funds(self, key: KeyTotals | None) -> list[tuple[str, int, int]]:
        """For each: what it is called, what is left of it, and how much of that running requests hold."""
        funds = []
        if self.totals.balance is not None:
            funds.append((f"{_ORGANISATION}'s credit", self.totals.balance, self.totals.reserved))
        for who, totals in ((_ORGANISATION, self.totals), (_KEY, key)):
            if totals and totals.monthly_budget is not None:
                left = totals.monthly_budget - spent_this_month(totals, self._now)
                funds.append((f"{who}'s monthly budget", left, totals.reserved))
        return funds

    def _affordable(
        self,
        request: AdmissionRequest | ReservationRequest,
        key: KeyTotals | None,
        held: int = 0,
        kept: int = 0,
    ) -> tuple[int, int | None]:
        """The amount to reserve, and the longest answer that it covers.

        A running request has `held` reserved, and needs `kept` besides the new amount.
        """
        if not (funds := self._funds(key)):
            return 0, None
        if (price := request.price) is None:
            raise Unpriced(request.model)
        prompt = price.cost(math.ceil(request.prompt_tokens * _PROMPT_MARGIN) + _TEMPLATE_TOKENS, 0, 0)
        prompt += request.fee
        least = kept + prompt + price.cost(0, 0, request.choices)
        if not least:
            return 0, None
        left, fund = min((left, fund) for fund, left, _ in funds)
        if left < least:
            wanted = "the searches that this request may run" if request.fee else "this prompt"
            raise OutOfFunds(f"{fund} is used up." if left <= kept else f"{fund} is too low for {wanted}.")
        free, fund = min((left - reserved + held, fund) for fund, left, reserved in funds)
        if free < least:
            raise FundsReserved(fund)
        if not price.output:
            return prompt, None

        alone, now = (price.output_for(amount - kept - prompt) // request.choices for amount in (left, free))
        max_tokens = request.max_tokens
        if now < max_tokens:
            useful = min(max_tokens, _USEFUL_ANSWER, alone)
            if now < useful:
                raise FundsReserved(fund)
            max_tokens = max(now // 2, useful)  # the other half is for requests beside it
        return prompt + price.cost(0, 0, max_tokens * request.choices), max_tokens


def _tightest(rates: Iterable[Rate | None]) -> Rate | None:
    return min(filter(None, rates), key=lambda rate: rate.remaining, default=None)


def _rates(limiters: Iterable[RateLimiter], max_tokens: int | None = None) -> Admission:
    requests = _tightest(each.rate(each.request_limit, each.totals.requests_used) for each in limiters)
    tokens = _tightest(each.rate(each.token_limit, each.totals.tokens_used) for each in limiters)
    assert requests  # an organisation always has this limit
    return Admission(requests, tokens, max_tokens)
