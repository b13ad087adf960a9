import contextlib
import sqlite3
import stat

import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine

from gateway.accounts import tables
from gateway.accounts.reports import Scope
from tests.support.server import ROOT, eventually

FIXTURES = ROOT / "tests/fixtures/formats"
FIXTURE_KEY = "sk-gw-" + "0" * 48


def differences(connection):
    context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
    return context.get_current_revision(), compare_metadata(context, tables.metadata)


def test_the_migrations_make_exactly_the_tables_that_the_code_uses(accounts):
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


def restore(format, database_url, tmp_path):
    """The fixtures are dumps of SQLite. PostgreSQL gets its tables from the migrations, then the rows."""
    is_sqlite = database_url.startswith("sqlite")
    with contextlib.closing(sqlite3.connect(tmp_path / ("gateway.db" if is_sqlite else "dump.db"))) as dump:
        dump.executescript((FIXTURES / f"{format}.sql").read_text())
        if is_sqlite:
            return
        engine = create_engine(database_url.replace("postgres:", "postgresql+psycopg:"), poolclass=NullPool)
        with engine.begin() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "gateway.accounts:migrations")
            command.upgrade(settings, format)
            (made := MetaData()).reflect(connection, only=lambda name, _: name != tables.VERSION_TABLE)
            dump.row_factory = sqlite3.Row
            for table in made.sorted_tables:
                serial = table.autoincrement_column
                for row in map(dict, dump.execute(f"SELECT * FROM {table.name}")):
                    row.pop(serial.name if serial is not None else None, None)
                    connection.execute(table.insert(), row)


@pytest.mark.parametrize("format", ["0001", "0002"])
def test_a_database_of_each_format_opens_whole(format, database_url, tmp_path, accounts, admin, priced):
    restore(format, database_url, tmp_path)
    assert accounts.database.read(differences) == (tables.REVISION, [])
    organisation = accounts.reports.organisation("acme")
    name = organisation["name"]
    assert (organisation["balance"], organisation["concurrency"]) == ("9.99", 3)
    assert [key["state"] for key in admin.list_keys(name)] == ["active", "revoked"]
    assert [entry["amount"] for entry in admin.ledger(name)] == ["-0.005", "-0.005", "10.00"]
    assert [record["masked"] for record in admin.records(organisation=name)] == [{"email": 1}, {}]
    assert [(row["user"], row["output_tokens"]) for row in admin.usage(by="user")] == [(None, 10)]
    assert accounts.reports.sums(Scope("acme"))[0]["output_tokens"] == 10
    assert accounts.secret == b"the secret of the fixture"
    assert priced().post(key=FIXTURE_KEY).ok
    assert admin.organisation(name)["balance"] == "9.985"
    if format == "0002":
        assert admin.list_keys(name)[0]["concurrency"] == 2
        assert [change["action"] for change in admin.changes(name)] == ["key.update"]
        assert admin.refusals() == [{"organisation": name, "reason": "concurrency", "count": 1}]
        assert accounts.outages.history()[0]["last_error"] == "It answered 503."


def test_every_format_has_a_fixture():
    assert max(file.stem for file in FIXTURES.iterdir()) == tables.REVISION
