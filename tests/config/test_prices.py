import pytest

from gateway.config import load_settings
from gateway.conversation.usage import Usage
from gateway.errors import SettingsError
from gateway.money import UNIT, Price, dearest, format_amount

LONG = {"input": 6, "cached_input": "0.6", "cache_write": "7.5", "cache_write_1h": 12, "output": "22.5"}
FULL = {"input": 3, "cached_input": "0.3", "cache_write": "3.75", "cache_write_1h": 6, "output": 15}
FULL |= {"search": 10, "long_context": LONG}


def price(given):
    config = {"backends": {"b": {"url": "http://localhost/v1"}}, "models": {"m": {"price": given}}}
    return load_settings(config, {}).models["m"].price


@pytest.mark.parametrize(
    ("given", "usage", "cost"),
    [
        (FULL, Usage(1000, 10_000, 3000, 1000, 100, searches=2), "0.041"),
        (FULL, Usage(0, 200_000), "0.06"),
        (FULL, Usage(0, 199_001, 1000, output_tokens=1000, searches=1), "0.1594006"),
        ({"input": 3, "output": 15}, Usage(0, 1000, 2000, 1000, searches=5), "0.009"),
        ({"input": 3, "cache_write": 4, "output": 15}, Usage(0, 0, 2000, 1000), "0.008"),
        ({"input": 3, "cache_write": 0, "output": 15}, Usage(0, 0, 2000), "0.00"),
    ],
)
def test_the_cost_is_the_providers_bill(given, usage, cost):
    assert format_amount(price(given).cost_of(usage)) == cost


def test_a_reservation_takes_the_long_tier_only_near_it():
    prices = [None, price(FULL), price({"input": 1, "output": 20})]
    assert dearest(prices, 1000) == Price(6 * UNIT, 6 * UNIT, 20 * UNIT)
    assert dearest(prices, 170_000) == Price(12 * UNIT, 12 * UNIT, 45 * UNIT // 2)
    assert dearest([None], 1) is None


def test_a_tier_needs_its_own_prices():
    with pytest.raises(SettingsError, match=r"models\.m\.price\.long_context\.output"):
        price(FULL | {"long_context": {"input": 6}})
