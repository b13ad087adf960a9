"""`gateway db`."""

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import json_option


@click.group()
def db() -> None:
    """The database."""


@db.command()
@json_option
@click.pass_obj
def upgrade(deployment: Deployment, as_json: bool) -> None:
    """Make the tables, or bring them to this release's format.

    The server does the same when it starts. It is safe to run again, and from several places at once.
    """
    from gateway.accounts.tables import REVISION

    deployment.accounts(create=True)
    if as_json:
        output.print_json({"database": deployment.database_name, "format": REVISION})
    else:
        print(f"The {deployment.database_name} is up to date (format {REVISION}).")
