"""The rules of admission and settlement, on an organisation's running totals. No I/O."""

import math

import msgspec

from gateway.accounts.clock import MINUTE, month_of
from gateway.accounts.entries import Admission, AdmissionRequest, Rate, Record
from gateway.config import Limits
from gateway.errors import Forbidden, OutOfFunds, RateLimited

# The prompt is reserved for by estimate; this covers the estimate's error and the chat template.
_PROMPT_MARGIN = 1.25
_TEMPLATE_TOKENS = 32


class TooManyInFlight(RateLimited):
    def __init__(self, limit: int) -> None:
        super().__init__(f"Your organisation already has {limit} requests in flight, which is its limit.")


class RateExceeded(RateLimited):
    def __init__(self, what: str, limit: int, excess: float, rates: Admission) -> None:
        wait = max(1, math.ceil(excess / limit * 60))
        message = f"Your organisation's limit of {limit} {what} a minute is reached. Try again in {wait} s."
        super().__init__(message, headers={"retry-after": str(wait)})
        self.rates = rates


class Suspended(Forbidden):
    def __init__(self) -> None:
        super().__init__("Your organisation is suspended.")


class Unpriced(Forbidden):
    def __init__(self, model: str) -> None:
        super().__init__(f"The model {model} has no price, so it cannot be used on credit or a budget.")


class Taken(msgspec.Struct):
    """What an admitted request holds until it is settled."""

    key_id: str
    reserved: int
    tokens: int


class Budget(msgspec.Struct):
    """The monthly spending of a key or an organisation."""

    monthly_budget: int | None
    month: str
    month_spent: int
    reserved: int

    def spent(self, now: int) -> int:
        return self.month_spent if self.month >= month_of(now) else 0

    def spend(self, cost: int, now: int) -> None:
        self.month_spent, self.month = self.spent(now) + cost, max(self.month, month_of(now))


class KeyTotals(Budget):
    id: str


class Totals(Budget):
    name: str
    suspended: bool
    concurrency: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    balance: int | None
    in_flight: int
    requests_used: float
    tokens_used: float
    counts_used: float
    drained_at: int


class Quota:
    """One organisation at one moment. Per-minute limits are buckets that drain evenly, as Anthropic's do."""

    def __init__(self, totals: Totals, defaults: Limits, now: int) -> None:
        self.totals, self._now = totals, now
        self.concurrency = totals.concurrency or defaults.concurrency
        self.request_limit = totals.requests_per_minute or defaults.requests_per_minute
        self.token_limit = totals.tokens_per_minute or defaults.tokens_per_minute
        minutes = max(now - totals.drained_at, 0) / MINUTE
        totals.drained_at = max(now, totals.drained_at)
        totals.requests_used = max(totals.requests_used - minutes * self.request_limit, 0)
        totals.counts_used = max(totals.counts_used - minutes * self.request_limit, 0)
        totals.tokens_used = (
            max(totals.tokens_used - minutes * self.token_limit, 0) if self.token_limit else 0
        )

    def admit(self, claim: AdmissionRequest, key: KeyTotals | None) -> tuple[Admission, Taken]:
        """Take what the request needs, or raise and take nothing."""
        totals = self.totals
        totals.tokens_used = max(totals.tokens_used, 0)  # estimates that had drained may have been given back
        if totals.suspended:
            raise Suspended
        reserved, max_tokens = self._affordable(claim, key)
        if totals.in_flight >= self.concurrency:
            raise TooManyInFlight(self.concurrency)
        if (excess := totals.requests_used + 1 - self.request_limit) > 0:
            raise RateExceeded("requests", self.request_limit, excess, self.grant())
        tokens = 0
        if self.token_limit:
            tokens = max(claim.prompt_tokens, 1)
            # A prompt larger than the whole limit waits for an empty bucket, not for ever.
            if (excess := totals.tokens_used + min(tokens, self.token_limit) - self.token_limit) > 0:
                raise RateExceeded("tokens", self.token_limit, excess, self.grant())
        totals.in_flight += 1
        totals.requests_used += 1
        totals.tokens_used += tokens
        totals.reserved += reserved
        if key:
            key.reserved += reserved
        return self.grant(max_tokens), Taken(claim.key_id, reserved, tokens)

    def admit_count(self) -> Admission:
        if (excess := self.totals.counts_used + 1 - self.request_limit) > 0:
            rates = Admission(self._rate(self.request_limit, self.totals.counts_used))
            raise RateExceeded("token counts", self.request_limit, excess, rates)
        self.totals.counts_used += 1
        return Admission(self._rate(self.request_limit, self.totals.counts_used))

    def release(self, taken: Taken, key: KeyTotals | None, *, reached_backend: bool) -> None:
        totals = self.totals
        totals.in_flight -= 1
        totals.reserved -= taken.reserved
        totals.tokens_used -= taken.tokens
        if key:
            key.reserved -= taken.reserved
        if not reached_backend:
            totals.requests_used = max(totals.requests_used - 1, 0)

    def charge(self, record: Record, key: KeyTotals | None) -> None:
        totals = self.totals
        totals.tokens_used += record.input_tokens + record.output_tokens
        if not record.cost:
            return
        totals.spend(record.cost, self._now)
        if key:
            key.spend(record.cost, self._now)
        if totals.balance is not None:
            totals.balance -= record.cost

    def grant(self, max_tokens: int | None = None) -> Admission:
        tokens = self._rate(self.token_limit, self.totals.tokens_used) if self.token_limit else None
        return Admission(self._rate(self.request_limit, self.totals.requests_used), tokens, max_tokens)

    def _rate(self, limit: int, used: float) -> Rate:
        return Rate(limit, max(int(limit - used), 0), self._now + math.ceil(used / limit * MINUTE))

    def _affordable(self, claim: AdmissionRequest, key: KeyTotals | None) -> tuple[int, int | None]:
        """The amount to reserve, and the longest answer that it covers."""
        totals, price = self.totals, claim.price
        funds = []  # what it is called, what is left of it, and how much of that running requests hold
        if totals.balance is not None:
            funds.append(("Your organisation's credit", totals.balance, totals.reserved))
        for name, budget in (
            ("Your organisation's monthly budget", totals),
            ("This key's monthly budget", key),
        ):
            if budget and budget.monthly_budget is not None:
                funds.append((name, budget.monthly_budget - budget.spent(self._now), budget.reserved))
        if not funds:
            return 0, None
        if price is None:
            raise Unpriced(claim.model)

        prompt = price.cost(math.ceil(claim.prompt_tokens * _PROMPT_MARGIN) + _TEMPLATE_TOKENS, 0, 0)
        least = prompt + price.cost(0, 0, claim.choices)
        if not least:
            return 0, None
        for name, left, _ in funds:
            if left < least:
                raise OutOfFunds(f"{name} is {'used up' if left <= 0 else 'too low for this prompt'}.")
        free, name = min((left - held, name) for name, left, held in funds)
        if free < least:
            raise OutOfFunds(f"{name} is all reserved by requests that are still running.", retry=True)
        if not price.output:
            return prompt, None
        max_tokens = min(claim.max_tokens, price.output_for(free - prompt) // claim.choices)
        return prompt + price.cost(0, 0, max_tokens * claim.choices), max_tokens
