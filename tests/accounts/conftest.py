import contextlib

import pytest

from gateway.accounts import Accounts
from gateway.config import load_settings


@pytest.fixture
def accounts(database_url):
    """The operator's view of the database, from the test's own process."""
    with contextlib.closing(Accounts(load_settings({"database_url": database_url}, {}))) as accounts:
        yield accounts


@pytest.fixture
def priced(serve, backend, database_url):
    """Starts a server whose model `small` costs 0.001 for each token of output, and nothing for input."""
    config = f"""
        backends.b.url = "{backend.url}"
        limits.requests_per_minute = 100000
        models.small.price = {{input = 0, output = 1000}}
        models.dear.price = {{input = 100, cached_input = 10, output = 1000}}
        models.free.price = {{input = 0, output = 0}}
        models.unpriced = {{}}
    """
    return lambda **variables: serve(config, DATABASE_URL=database_url, **variables)


@pytest.fixture
def admin(accounts):
    return accounts.administration("python")


@pytest.fixture
def new_key(admin):
    """A key of a new organisation, `acme` unless it is named."""

    def create(name="acme", credit=None, key=(), **limits):
        admin.create_organisation(name, **limits)
        if credit is not None:
            admin.add_credit(name, credit)
        return admin.create_key(name, **dict(key))["key"]

    return create
