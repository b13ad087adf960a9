"""`gateway orgs`."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import AMOUNT, NUMBER, json_option

_LIMITS = {
    "--concurrency": (NUMBER, "Requests in flight at once."),
    "--requests-per-minute": (NUMBER, "Requests a minute."),
    "--tokens-per-minute": (NUMBER, "Tokens a minute."),
    "--monthly-budget": (AMOUNT, "The most it may spend in a calendar month (UTC)."),
}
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


def _limit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag, (kind, help) in reversed(_LIMITS.items()):
        command = click.option(flag, type=kind.or_none(), metavar=kind.name.upper(), help=help)(command)
    return command


def _show(deployment: Deployment, name: str, as_json: bool) -> None:
    organisation = deployment.accounts().reports.organisation(name)
    (output.print_json if as_json else output.print_fields)(organisation)


@click.group()
def orgs() -> None:
    """Organisations and their limits."""


@orgs.command()
@click.argument("name")
@_limit_options
@json_option
@click.pass_obj
def create(deployment: Deployment, /, name: str, as_json: bool, **limits: int | None) -> None:
    """Make an organisation.

    A limit that is not given follows the deployment's default.
    """
    deployment.accounts(create=True).directory.create_organisation(name, limits)
    _show(deployment, name, as_json)


@orgs.command("list")
@json_option
@click.pass_obj
def list_all(deployment: Deployment, as_json: bool) -> None:
    """List the organisations."""
    rows = deployment.accounts().reports.organisations()
    if as_json:
        output.print_json_list(rows)
    else:
        output.print_table(rows, _COLUMNS, if_empty=f"No organisations in the {deployment.database_name}.")


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def show(deployment: Deployment, name: str, as_json: bool) -> None:
    """Show an organisation's limits, balance and spending."""
    _show(deployment, name, as_json)


@orgs.command("set")
@click.argument("name")
@_limit_options
@json_option
@click.pass_obj
def set_limits(deployment: Deployment, /, name: str, as_json: bool, **limits: int | None) -> None:
    """Change an organisation's limits.

    The word `none` puts a limit back to the deployment's default, and removes a budget.
    """
    source = click.get_current_context().get_parameter_source
    given = {limit: value for limit, value in limits.items() if source(limit) is ParameterSource.COMMANDLINE}
    if not given:
        raise click.UsageError(f"Give at least one of {', '.join(_LIMITS)}.")
    deployment.accounts_with(name).directory.set_limits(name, given)
    _show(deployment, name, as_json)


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def suspend(deployment: Deployment, name: str, as_json: bool) -> None:
    """Refuse an organisation's new requests, with 403."""
    deployment.accounts_with(name).directory.set_suspended(name, True)
    _show(deployment, name, as_json)


@orgs.command()
@click.argument("name")
@json_option
@click.pass_obj
def resume(deployment: Deployment, name: str, as_json: bool) -> None:
    """Serve a suspended organisation again."""
    deployment.accounts_with(name).directory.set_suspended(name, False)
    _show(deployment, name, as_json)
