import contextlib
import sqlite3
import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from gateway.accounts import tables
from gateway.accounts.reports import Scope
from tests.support.server import ROOT, eventually

FIXTURES = ROOT / "tests/fixtures/formats"
FIXTURE_KEY = "sk-gw-" + "0" * 48


def test_the_migrations_make_exactly_the_tables_that_the_code_uses(accounts):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        return context.get_current_revision(), compare_metadata(context, tables.metadata)

    assert accounts.database.read(differences) == (tables.REVISION, [])


def test_many_workers_can_start_on_an_empty_database_at_once(serve, database_url, accounts):
    servers = [serve(DATABASE_URL=database_url, WEB_CONCURRENCY=3, wait=False) for _ in range(2)]
    assert all(server.wait_until_ready().post().ok for server in servers)
    eventually(lambda: len(accounts.reports.backend_states()) == 6)
    assert not any("Traceback" in server.log for server in servers)


def test_the_file_is_private_and_holds_no_key_prompt_or_answer(serve, tmp_path):
    gateway = serve()
    key = gateway.cli("keys", "create", "default")
    assert gateway.post(key=key, system="A private prompt").ok
    files = list(tmp_path.glob("gateway.db*"))
    stored = b"".join(file.read_bytes() for file in files)
    assert b"default" in stored
    assert not [secret for secret in (key, "private prompt", "Hello.") if secret.encode() in stored]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_database_of_the_first_format_opens_whole(database_url, accounts, priced):
    with contextlib.closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as database:
        database.executescript((FIXTURES / "0001.sql").read_text())
    organisation = accounts.reports.organisation("acme")
    assert (organisation["balance"], organisation["concurrency"]) == ("9.99", 3)
    assert [key["state"] for key in accounts.reports.keys("acme")] == ["active", "revoked"]
    assert [entry["amount"] for entry in accounts.reports.ledger("acme")] == ["-0.005", "-0.005", "10.00"]
    assert [record["masked"] for record in accounts.reports.records(Scope("acme"))] == [{"email": 1}, {}]
    assert accounts.reports.sums(Scope("acme"))[0]["output_tokens"] == 10
    assert accounts.secret == b"the secret of the fixture"
    assert priced().post(key=FIXTURE_KEY).ok
    assert accounts.reports.organisation("acme")["balance"] == "9.985"
