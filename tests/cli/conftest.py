import json
import os

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.config.sources import VARIABLES


class Cli:
    """Runs `gateway …` in this process, with `variables` as its only settings."""

    def __init__(self):
        self.variables = {}

    def run(self, *arguments):
        runner = CliRunner(env=self.variables)
        runner.mix_stderr = False  # click 8.1 would put it into stdout
        return runner.invoke(main, list(arguments), prog_name="gateway", catch_exceptions=False)

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code != 0
        assert result.stdout == ""
        [line] = result.stderr.splitlines()
        return line


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """In an empty folder."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name in VARIABLES or name.startswith("GATEWAY_"):
            monkeypatch.delenv(name)
    return Cli()


@pytest.fixture
def acme(cli, database_url):
    """On each kind of database, with one organisation."""
    cli.variables["DATABASE_URL"] = database_url
    cli("orgs", "create", "Acme")
    return cli
