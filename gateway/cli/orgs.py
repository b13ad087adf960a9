"""`gateway orgs`."""

from typing import Any

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import given_fields, json_option, limit_options

_COLUMNS = {
    "name": "name",
    "state": "state",
    "in_flight": "in flight",
    "concurrency": "concurrency",
    "requests_per_minute": "requests/min",
    "tokens_per_minute": "tokens/min",
    "balance": "balance",
    "monthly_budget": "budget",
    "month_spent": "this month",
}


def _update(deployment: Deployment, organisation: str, as_json: bool, /, **fields: Any) -> None:
    output.print_one(deployment.admin_for(organisation).update_organisation(organisation, **fields), as_json)


@click.group()
def orgs() -> None:
    """Organisations and their limits."""


@orgs.command()
@click.argument("name")
@limit_options
@json_option
@click.pass_obj
def create(deployment: Deployment, /, name: str, as_json: bool, **limits: str | None) -> None:
    """Make an organisation.

    A limit that is not given follows the deployment's default.
    """
    output.print_one(deployment.admin(create=True).create_organisation(name, **given_fields(limits)), as_json)


@orgs.command("list")
@click.option("--search", default="", metavar="TEXT", help="Only names that hold this, whatever its accents.")
@json_option
@click.pass_obj
def list_all(deployment: Deployment, search: str, as_json: bool) -> None:
    """List the organisations."""
    rows = deployment.admin().list_organisations(search)
    if as_json:
        output.print_json_list(rows)
    else:
        nothing = "No name holds that." if search else f"No organisations in the {deployment.database_name}."
        output.print_table(rows, _COLUMNS, if_empty=nothing)


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def show(deployment: Deployment, name: str, as_json: bool) -> None:
    """Show an organisation's limits, balance and spending."""
    output.print_one(deployment.admin().organisation(name), as_json)


@orgs.command("set")
@click.argument("name")
@limit_options
@json_option
@click.pass_obj
def set_limits(deployment: Deployment, /, name: str, as_json: bool, **limits: str | None) -> None:
    """Change an organisation's limits.

    The word `none` puts a limit back to the deployment's default, and removes a budget.
    """
    _update(deployment, name, as_json, **given_fields(limits, required=True))


@orgs.command()
@click.argument("name")
@click.argument("new_name", metavar="NEW-NAME")
@json_option
@click.pass_obj
def rename(deployment: Deployment, name: str, new_name: str, as_json: bool) -> None:
    """Rename an organisation. It keeps its keys, credit and usage.

    If a host app's `authenticate` names it, that must return the new name from now on.
    """
    _update(deployment, name, as_json, name=new_name)


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def suspend(deployment: Deployment, name: str, as_json: bool) -> None:
    """Refuse an organisation's new requests, with 403."""
    _update(deployment, name, as_json, suspended=True)


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def resume(deployment: Deployment, name: str, as_json: bool) -> None:
    """Serve a suspended organisation again."""
    _update(deployment, name, as_json, suspended=False)
