import contextlib
import csv
import io
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gateway import csvtext
from gateway.accounts import Accounts, clock, tables
from gateway.accounts.entries import AdmissionRequest, Record, Settlement, record_row
from gateway.config import load_settings
from gateway.money import parse_amount
from tests.support.server import ROOT, clean_environment

FORMULA = "=HYPERLINK(1)"


def accounts_of(cli):
    return contextlib.closing(Accounts(load_settings(environ=cli.variables)))


def record(time, organisation="Acme", key="settings", model="small"):
    moment = clock.parse_moment(time)
    return Record(
        id=clock.new_generation_id(moment),
        started_at=moment,
        organisation=organisation,
        key_id=key,
        model=model,
        backend="default",
        dialect="messages",
        outcome="ok",
        input_tokens=30,
        output_tokens=5,
        cost=parse_amount("0.25"),
        first_token_ms=10,
        duration_ms=20,
    )


@pytest.fixture
def ids(acme):
    """Of three records, oldest first."""
    acme("orgs", "create", FORMULA)
    records = [
        record("2026-03-01T10:00"),
        record("2026-03-02T10:00", model="large"),
        record("2026-03-02T11:00", FORMULA, key="host"),
    ]
    with accounts_of(acme) as accounts:
        for r in records:
            who = r.id, r.started_at, r.organisation, r.key_id, r.model, r.backend, r.dialect
            accounts.meter.admit(AdmissionRequest(*who, price=None, prompt_tokens=0, max_tokens=5))
            assert accounts.meter.settle(Settlement(r.id, r.organisation, r))
    return [r.id for r in records]


def add_many(cli, count):
    rows = [record_row(record("2026-03-01")) for _ in range(count)]
    with accounts_of(cli) as accounts:
        accounts.database.write(lambda connection: connection.execute(tables.usage.insert(), rows))
    return [row["id"] for row in rows]


def test_records_are_listed_newest_first_and_filtered(acme, ids):
    def listed(*filters):
        return [ids.index(row["generation_id"]) for row in acme.json("usage", "list", *filters)]

    assert listed() == [2, 1, 0]
    assert listed("--limit", "2") == [2, 1]
    assert listed("--org", "acme") == [1, 0]
    assert listed("--key", "host") == [2]
    assert listed("--model", "large") == [1]
    assert listed("--since", "2026-03-02", "--until", "2026-03-02T11:00") == [1]
    assert listed("--since", "2026-04-01") == []


def test_a_report_sums_by_the_given_groups(acme, ids):
    def costs(*options):
        return [(*list(row.values())[:2], row["cost"]) for row in acme.json("usage", "report", *options)]

    assert set(costs()) == {("Acme", 2, "0.50"), (FORMULA, 1, "0.25")}
    assert costs("--by", "day,model", "--org", "acme") == [
        ("2026-03-01", "small", "0.25"),
        ("2026-03-02", "large", "0.25"),
    ]
    total = acme("usage", "report", "--by", "organisation,key,model,day").splitlines()[-1]
    assert total.split()[:7] == ["(total)", "3", "0", "90", "0", "15", "0.75"]


@pytest.mark.parametrize("command", ["list", "report"])
def test_csv_has_the_fields_of_json_and_no_formula(acme, ids, command):
    rows = list(csv.DictReader(io.StringIO(acme("usage", command, "--csv"))))
    as_json = acme.json("usage", command)

    assert [list(row) for row in rows] == [list(row) for row in as_json]
    assert [row["cost"] for row in rows] == [row["cost"] for row in as_json]
    assert {row["organisation"] for row in rows} == {"Acme", f"'{FORMULA}"}


def test_a_long_list_is_whole_in_every_format(acme):
    ids = sorted(add_many(acme, 2100), reverse=True)

    assert [row["generation_id"] for row in acme.json("usage", "list")] == ids
    assert [line.split()[0] for line in acme("usage", "list").splitlines()[1:]] == ids
    assert [line.split(",")[0] for line in acme("usage", "list", "--csv").splitlines()[1:]] == ids


def test_output_that_cannot_be_written_gives_no_traceback(cli, tmp_path):
    cli.variables["DATABASE_URL"] = f"sqlite:///{tmp_path}/gateway.db"
    add_many(cli, 3)

    def list_into(file):
        command = [sys.executable, "-m", "gateway", "usage", "list"]
        env = clean_environment(**cli.variables)
        finished = subprocess.run(command, cwd=ROOT, env=env, stdout=file, stderr=subprocess.PIPE, text=True)
        return finished.returncode, finished.stderr

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed_pipe:
        assert list_into(closed_pipe) == (1, "")
    if sys.platform == "linux":
        with os.fdopen(os.open("/dev/full", os.O_WRONLY), "w") as full_disk:
            assert list_into(full_disk) == (1, "Error: [Errno 28] No space left on device\n")


def test_every_format_gives_back_awkward_text(acme):
    texts = ["ann", 'a,"b"', "=1+1", "-2", "名前", "%s", None]
    rows = [
        record_row(replace(record("2026-03-01"), user=text, attempts=[{"error": text}])) for text in texts
    ]
    with accounts_of(acme) as accounts:
        accounts.database.write(lambda connection: connection.execute(tables.usage.insert(), rows))
    as_json = acme.json("usage", "list")
    as_csv = list(csv.DictReader(io.StringIO(acme("usage", "list", "--csv"))))

    assert {row["user"] for row in as_json} == set(texts)
    assert {row["user"] for row in as_csv} == {"ann", 'a,"b"', "'=1+1", "'-2", "名前", "%s", ""}
    assert [json.loads(row["attempts"]) for row in as_csv] == [row["attempts"] for row in as_json]
    assert [acme.json("usage", "show", f"msg_{row['generation_id']}") for row in as_json] == as_json
    assert '[{"error":"ann"}]' in acme("usage", "show", rows[0]["id"])
    heading, *lines = acme("usage", "list").splitlines()
    assert {line.index("small") + 2 * ("名前" in line) for line in lines} == {heading.index("MODEL")}


@given(st.lists(st.lists(st.text('a1,"\n\r= ', max_size=3), min_size=2, max_size=2), min_size=1))
def test_csv_is_read_back_by_the_csv_module(rows):
    text = "".join(csvtext.from_pages([dict(zip("ab", zip(*rows, strict=True), strict=True))], "ab"))
    expected = [["'" * cell.startswith(("=", "\r")) + cell for cell in row] for row in rows]
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a", "b"], *expected]
