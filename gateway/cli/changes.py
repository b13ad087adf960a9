"""`gateway changes`."""

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import json_option

_COLUMNS = {
    "time": "time",
    "interface": "through",
    "organisation": "organisation",
    "action": "action",
    "key_id": "key",
    "details": "details",
}


@click.command()
@click.option("--org", metavar="ORG", help="Only this organisation.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N changes.")
@json_option
@click.pass_obj
def changes(deployment: Deployment, org: str | None, limit: int | None, as_json: bool) -> None:
    """List the changes to organisations, keys and credit, newest first."""
    rows = deployment.admin().changes(org, limit=limit)
    if as_json:
        output.print_json_list(rows)
    else:
        output.print_table(rows, _COLUMNS, if_empty="No changes.")
