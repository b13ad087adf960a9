"""The one service behind the CLI, the console and the admin API."""

import contextlib
import datetime
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.accounts import Accounts
from gateway.config import load_settings
from gateway.errors import Conflict, InvalidFields, NotFound, Unauthenticated


@pytest.fixture
def at_once(database_url, accounts):
    """Calls a function with the Administration of six workers at once. Returns results and conflicts."""
    accounts.database.upgrade()
    settings = load_settings({"database_url": database_url}, {})

    def run(work):
        def attempt(number):
            with contextlib.closing(Accounts(settings)) as worker:
                try:
                    return work(worker.administration("api"), number)
                except Conflict as conflict:
                    return conflict

        with ThreadPoolExecutor(6) as workers:
            return list(workers.map(attempt, range(6)))

    return run


def test_a_payment_that_arrives_many_times_is_added_once(admin, at_once):
    for name in ("acme", "other"):
        admin.create_organisation(name)
    results = at_once(lambda worker, _: worker.add_credit("acme", "12.5", idempotency_key="invoice-7"))
    assert (
        sorted((each["repeated"], each["balance"]) for each in results)
        == [(False, "12.50")] + [(True, "12.50")] * 5
    )
    with pytest.raises(Conflict):
        admin.add_credit("acme", 99, idempotency_key="invoice-7")
    assert len(list(admin.ledger("acme"))) == 1
    assert not admin.add_credit("other", 99, idempotency_key="invoice-7")["repeated"]


def test_a_key_that_is_asked_for_many_times_is_made_once(admin, accounts, at_once):
    admin.create_organisation("acme")
    fields = {"name": "ci", "models": ["a*"], "monthly_budget": 5, "idempotency_key": str(uuid.uuid4())}
    [key] = {made["key"] for made in at_once(lambda worker, _: worker.create_key("acme", **fields))}
    assert [accounts.callers.with_key([key]).key_id] == [each["id"] for each in admin.list_keys()]
    with pytest.raises(Conflict, match="something else"):
        admin.create_key("acme", **fields | {"name": "other"})
    admin.rotate_key(key)
    with pytest.raises(Conflict, match="no longer be shown"):
        admin.create_key("acme", **fields)
    with pytest.raises(InvalidFields, match="random"):
        admin.create_key("acme", idempotency_key="signup-7")


def test_of_names_that_look_alike_only_one_is_made(admin, at_once):
    names = ["São Paulo", "SÃO PAULO", "Sa\u0303o Paulo", "São  Paulo", "São\xa0Paulo", "Sã\u200do Paulo"]
    at_once(lambda worker, number: worker.create_organisation(names[number]))
    assert len(admin.list_organisations()) == 1
    admin.create_organisation("Sao Paulo")
    assert len(admin.list_organisations("sao p")) == 2
    with pytest.raises(Conflict):
        admin.update_organisation("Sao Paulo", name="são paulo")
    assert admin.update_organisation("Sao Paulo", name="SAO PAULO")["name"] == "SAO PAULO"


def test_a_program_must_name_an_organisation_exactly(admin, accounts):
    admin.create_organisation("ACME")
    with pytest.raises(NotFound):
        admin.add_credit("acme", 5)
    assert accounts.administration("cli").add_credit("acme", 5)["organisation"] == "ACME"


def test_limits_saved_from_an_old_view_are_a_conflict(admin):
    admin.create_organisation("acme")
    admin.update_organisation("acme", monthly_budget=5)
    with pytest.raises(Conflict, match="monthly budget"):
        admin.update_organisation(
            "acme", concurrency=2, monthly_budget=None, expected={"monthly_budget": None}
        )
    assert admin.organisation("acme")["concurrency"] == 8
    for _ in ("saved", "sent again"):
        assert admin.update_organisation("acme", monthly_budget=7, expected={"monthly_budget": "5.00"})
    assert [change["details"] for change in admin.changes(limit=2)] == [
        {"monthly_budget": {"from": "5.00", "to": "7.00"}},
        {"monthly_budget": {"from": None, "to": "5.00"}},
    ]


def test_a_key_is_out_of_another_organisations_reach_and_out_of_the_log(admin, accounts):
    for name in ("acme", "other"):
        admin.create_organisation(name)
    made = admin.create_key("acme", expires=datetime.date(2999, 1, 1))
    for change in (admin.key, admin.update_key, admin.rotate_key, admin.revoke_key):
        with pytest.raises(NotFound):
            change(made["id"], "other")
    rotated = admin.rotate_key(made["id"], "acme")["key"]
    assert accounts.callers.with_key([rotated]).expires_at
    admin.revoke_key(made["id"], forget=True)
    with pytest.raises(Unauthenticated):
        accounts.callers.with_key([rotated])
    with pytest.raises(Conflict, match="revoked"):
        admin.rotate_key(made["id"])
    assert [[*change["details"]] for change in admin.changes("acme", limit=2)] == [["revoked_at"], ["hint"]]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_bad_values_name_their_fields_and_change_nothing(admin, accounts):
    accounts.directory.ensure_organisation("default")
    admin.add_credit("default", 10**9)
    with pytest.raises(InvalidFields) as refusal:
        admin.create_key("default", concurrency=True, monthly_budget=-1, models=[], expires=7, colour="red")
    assert refusal.value.fields.keys() == {"concurrency", "monthly_budget", "models", "expires", "colour"}
    with pytest.raises(InvalidFields, match="cannot pass"):
        admin.add_credit("default", 1)
    with pytest.raises(Conflict, match="cannot be renamed"):
        admin.update_organisation("default", name="mine")
    for name in (True, 1.5, b"acme", object()):
        with pytest.raises(TypeError):
            accounts.callers.of_organisation(name)
    assert len(list(admin.changes())) == 2


def test_an_organisation_is_made_and_a_key_rotated_once_however_often_it_is_asked(accounts, at_once):
    once, again = str(uuid.uuid4()), str(uuid.uuid4())
    made = at_once(lambda admin, _: admin.create_organisation("Twice", idempotency_key=once))
    assert [view["name"] for view in made] == ["Twice"] * 6
    admin = accounts.administration("api")
    id = admin.create_key("Twice")["id"]
    [secret] = set(at_once(lambda admin, _: admin.rotate_key(id, idempotency_key=again)["key"]))
    assert accounts.callers.with_key([secret]).key_id == id
    admin.rotate_key(id)
    with pytest.raises(Conflict, match="changed since"):
        admin.rotate_key(id, idempotency_key=again)
