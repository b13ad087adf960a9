"""The in-flight and per-minute limits of one organisation or key. No I/O."""

import math

import msgspec

from gateway.accounts.clock import MINUTE
from gateway.accounts.entries import Rate
from gateway.config import Limits


class RunningTotals(msgspec.Struct):
    """The columns that organisations and keys have in common."""

    id: str
    concurrency: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    monthly_budget: int | None
    month: str
    month_spent: int
    reserved: int
    in_flight: int
    requests_used: float
    tokens_used: float
    counts_used: float
    drained_at: int
    last_token_limit: int | None
    token_limit_lowered_at: int


class RateLimiter:
    """Per-minute limits are buckets that drain evenly, as Anthropic's do. None is no limit."""

    def __init__(self, totals: RunningTotals, defaults: Limits | None, now: int) -> None:
        self.totals, self._now = totals, now
        self.concurrency, self.request_limit = totals.concurrency, totals.requests_per_minute
        self.token_limit = totals.tokens_per_minute
        if defaults:
            self.concurrency = self.concurrency or defaults.concurrency
            self.request_limit = self.request_limit or defaults.requests_per_minute
            self.token_limit = self.token_limit or defaults.tokens_per_minute
        self._forgive_debt()
        self._drain()

    def _forgive_debt(self) -> None:
        """What was used under a higher limit fills a lowered one, but no more."""
        totals, requests = self.totals, self.request_limit or 0
        totals.requests_used = min(totals.requests_used, requests)
        totals.counts_used = min(totals.counts_used, requests)
        # Tokens can pass an unchanged limit, since an answer's length is known only afterwards.
        if self.token_limit and self.token_limit < (totals.last_token_limit or math.inf):
            totals.tokens_used = min(totals.tokens_used, self.token_limit)
            totals.token_limit_lowered_at = self._now
        totals.last_token_limit = self.token_limit

    def _drain(self) -> None:
        totals = self.totals
        minutes = max(self._now - totals.drained_at, 0) / MINUTE
        totals.drained_at = max(self._now, totals.drained_at)
        requests = minutes * (self.request_limit or 0)
        totals.requests_used = max(totals.requests_used - requests, 0)
        totals.counts_used = max(totals.counts_used - requests, 0)
        totals.tokens_used = (
            max(totals.tokens_used - minutes * self.token_limit, 0) if self.token_limit else 0
        )

    def rate(self, limit: int | None, used: float) -> Rate | None:
        if not limit:
            return None
        return Rate(limit, max(int(limit - used), 0), self._now + math.ceil(used / limit * MINUTE))

    def take(self, tokens: int) -> None:
        self.totals.in_flight += 1
        self.totals.requests_used += bool(self.request_limit)
        self.totals.tokens_used += tokens if self.token_limit else 0

    def give_back(self, admitted_at: int, estimated_tokens: int, used_tokens: int | None) -> None:
        """`used_tokens` is None for a request that reached no back end."""
        totals = self.totals
        totals.in_flight -= 1
        if used_tokens is None:
            totals.requests_used = max(totals.requests_used - 1, 0)
        self.correct_tokens(admitted_at, (used_tokens or 0) - estimated_tokens)

    def correct_tokens(self, admitted_at: int, change: int) -> None:
        if self.token_limit and admitted_at >= self.totals.token_limit_lowered_at:
            self.totals.tokens_used = max(self.totals.tokens_used + change, 0)
