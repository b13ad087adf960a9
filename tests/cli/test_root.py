import importlib.metadata
import json
import subprocess
import sys

import click
import pytest
from flask import Flask

from gateway import Gateway
from gateway.cli import main
from scripts import cli_reference
from tests.support.server import ROOT, free_port


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    finished = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return set(finished.stderr.split())


def test_help_loads_nothing_heavy():
    loaded = modules_after("from gateway.cli import main; main(['--help'], standalone_mode=False)")
    assert "gateway.cli.serve" in loaded
    assert not loaded & {"flask", "sqlalchemy", "requests", "gevent", "marshmallow"}


def test_a_worker_loads_no_command():
    loaded = modules_after("from gateway.cli import flask_commands; flask_commands('gateway', None, '')")
    ours = {name for name in loaded if name.startswith("gateway.cli.")}
    assert ours == {"gateway.cli.root", "gateway.cli.deployment"}


def test_the_reference_is_current():
    assert cli_reference.PAGE.read_text("utf-8") == cli_reference.page(), "python -m scripts.cli_reference"


def test_every_command_but_serve_speaks_json():
    commands = [context.command for context in cli_reference.commands(click.Context(main))]
    assert [c.name for c in commands if not any("--json" in param.opts for param in c.params)] == ["serve"]


def test_wrong_settings_are_named_on_one_line(cli):
    cli.variables |= {"DATABASE_URL": "mysql://x", "PORT": "eighty"}
    line = cli.error("orgs", "list")
    assert "DATABASE_URL: Must be like" in line and "PORT: " in line


def test_a_database_that_is_down_gives_its_reason(cli):
    cli.variables["DATABASE_URL"] = f"postgres://me:hunter2@127.0.0.1:{free_port()}/gateway"
    line = cli.error("orgs", "list")
    assert "Connection refused" in line and "hunter2" not in line


def test_a_file_that_is_no_database_is_named_as_such(cli, tmp_path):
    (tmp_path / "gateway.db").write_text("Dear diary, " * 20)
    assert "not a database" in cli.error("orgs", "list")


@pytest.fixture
def flask(backend, tmp_path):
    """Runs `flask …` for an app with two gateways."""
    app = Flask("host")
    for name, prefix in (("gateway", "/llm"), ("other", "/other")):
        config = {
            "backends": {"main": {"url": backend.url}},
            "database_url": f"sqlite:///{tmp_path}/{name}.db",
            "public_url": "https://app.example",
        }
        Gateway(config, name=name).init_app(app, url_prefix=prefix)
    return lambda command: app.test_cli_runner().invoke(args=command.split())


def test_each_mounted_gateway_has_its_own_commands(flask):
    flask("gateway orgs create one")
    assert "database_url in the app's settings for the gateway; `flask other db upgrade`" in (
        flask("other orgs list").stderr
    )
    flask("other orgs create two")

    for group, name, prefix in (("gateway", "one", "/llm"), ("other", "two", "/other")):
        assert [row["name"] for row in json.loads(flask(f"{group} orgs list --json").stdout)] == [name]
        assert (
            f"ANTHROPIC_BASE_URL=https://app.example{prefix}\n"
            in flask(f"{group} connect claude-code").stdout
        )


def test_a_host_app_is_not_served_by_the_gateway(flask):
    assert "No such command 'serve'" in flask("gateway serve").stderr


def test_the_version_and_a_groups_help(cli):
    assert cli("--version") == f"messages-gateway {importlib.metadata.version('messages-gateway')}\n"
    shown = (result := cli.run("keys")).stdout + result.stderr
    assert "\n  rotate " in shown and "Error" not in shown
