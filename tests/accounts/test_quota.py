"""The rules, with the clock in the test's hands."""

import pytest
from msgspec.structs import asdict

from gateway.accounts.clock import MINUTE, parse_moment
from gateway.accounts.entries import AdmissionRequest, Record
from gateway.accounts.quota import FundsReserved, KeyTotals, Quota, RateExceeded, Totals
from gateway.config import Limits
from gateway.errors import GatewayError, OutOfFunds
from gateway.money import Price

NOW = parse_moment("2027-01-31T23:58")
ONE_EACH = Price(10**6, 10**6, 10**6)
WHO = {
    "id": "0",
    "started_at": NOW,
    "organisation": "o",
    "key_id": "k",
    "model": "m",
    "backend": "b",
    "dialect": "chat",
}


def totals(kind=Totals, **changed):
    unset = (
        "monthly_budget",
        "concurrency",
        "requests_per_minute",
        "tokens_per_minute",
        "balance",
        "revoked_at",
    )
    fresh = {name: None if name in unset else 0 for name in kind.__struct_fields__}
    return kind(**fresh | {"month": "", "last_token_limit": changed.get("tokens_per_minute")} | changed)


def admit(organisation, at=NOW, key=None, **changed):
    claim = AdmissionRequest(**WHO | {"price": ONE_EACH, "prompt_tokens": 0, "max_tokens": 100} | changed)
    return Quota(organisation, Limits(), at).admit(claim, key)


def test_requests_come_back_evenly_over_the_minute():
    organisation = totals(requests_per_minute=2)
    assert [admit(organisation)[0].requests.remaining for _ in range(2)] == [1, 0]
    with pytest.raises(RateExceeded) as refusal:
        admit(organisation, NOW + 1500)
    assert refusal.value.headers == {"retry-after": "29"}
    assert admit(organisation, NOW + 30_001)[0].requests.full_at == pytest.approx(NOW + 90_000, abs=2)


def test_a_prompt_larger_than_the_token_limit_waits_for_an_empty_bucket():
    organisation = totals(tokens_per_minute=100)
    admit(organisation, prompt_tokens=300)
    with pytest.raises(RateExceeded, match="Try again in 180 s"):
        admit(organisation, prompt_tokens=300)
    assert admit(organisation, NOW + 3 * MINUTE, prompt_tokens=300)


@pytest.mark.parametrize(
    "full",
    [
        {"suspended": True},
        {"balance": 0},
        {"in_flight": 8},
        {"requests_used": 600},
        {"tokens_per_minute": 1, "tokens_used": 1},
    ],
)
def test_a_refusal_takes_nothing(full):
    organisation = totals(**{"drained_at": NOW, "balance": 1000} | full)
    before = asdict(organisation)
    with pytest.raises(GatewayError):
        admit(organisation)
    assert asdict(organisation) == before


def test_the_answer_is_bounded_by_the_scarcest_fund():
    key = totals(KeyTotals, monthly_budget=532)
    grant, taken = admit(totals(balance=1000), key=key, max_tokens=10**6, choices=2)
    assert (grant.max_tokens, taken.reserved, key.reserved) == (250, 532, 532)
    with pytest.raises(FundsReserved, match="key's monthly budget is reserved") as refusal:
        admit(totals(balance=1000), key=key)
    assert refusal.value.retry


def test_tokens_that_have_drained_are_not_counted_again_when_settled_together():
    organisation = totals(tokens_per_minute=900)
    taken = [admit(organisation, prompt_tokens=300)[1] for _ in range(3)]
    later = Quota(organisation, Limits(), NOW + MINUTE)
    for each in taken:
        later.release(each, None, Record(**WHO, outcome="ok", input_tokens=300))
    assert organisation.tokens_used == 0


def test_a_budget_starts_afresh_with_the_month():
    organisation = totals(monthly_budget=200)
    Quota(organisation, Limits(), NOW).charge(200, None)
    with pytest.raises(OutOfFunds, match="used up"):
        admit(organisation, NOW + MINUTE)
    assert admit(organisation, NOW + 2 * MINUTE)[0].max_tokens == 100


def test_cache_writes_count_against_a_token_limit_and_cache_reads_do_not():
    organisation = totals(tokens_per_minute=900)
    hold = admit(organisation, prompt_tokens=50)[1]
    used = {"input_tokens": 1, "cache_write_tokens": 20, "cached_tokens": 300, "output_tokens": 4000}
    Quota(organisation, Limits(), NOW).release(hold, None, Record(**WHO, outcome="ok", **used))
    assert organisation.tokens_used == 4021


def test_a_keys_limit_covers_token_counts_and_shows_in_the_headers():
    organisation, key = totals(), totals(KeyTotals, requests_per_minute=1)
    assert admit(organisation, key=key)[0].requests.limit == 1
    assert Quota(organisation, Limits(), NOW).admit_count(key).requests.remaining == 0
    with pytest.raises(RateExceeded, match="This key's limit of 1 token counts"):
        Quota(organisation, Limits(), NOW).admit_count(key)


def test_a_revoked_key_is_refused_even_if_a_worker_still_has_it_cached():
    with pytest.raises(GatewayError, match="revoked"):
        admit(totals(), key=totals(KeyTotals, revoked_at=NOW))


def test_whoever_pays_cannot_use_a_model_without_a_price():
    with pytest.raises(GatewayError, match="has no price"):
        admit(totals(balance=1000), price=None)
