"""`gateway keys`."""

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import AMOUNT, DATE, json_option

_COLUMNS = {
    "id": "id",
    "organisation": "organisation",
    "name": "name",
    "ends_with": "key",
    "state": "state",
    "expires_at": "expires",
    "models": "models",
    "monthly_budget": "budget",
    "month_spent": "this month",
}


@click.group()
def keys() -> None:
    """API keys."""


@keys.command()
@click.argument("org")
@click.option("--name", default="", help="What the key is for, to tell it from others.")
@click.option("--expires", type=DATE, help="When it stops working: 2030-01-31 (00:00 UTC) or an ISO time.")
@click.option(
    "--model", "models", metavar="PATTERN", multiple=True, help="Allow only these: `qwen*`. May be repeated."
)
@click.option("--monthly-budget", type=AMOUNT, help="The most it may spend in a calendar month (UTC).")
@json_option
@click.pass_obj
def create(
    deployment: Deployment,
    org: str,
    name: str,
    expires: int | None,
    models: tuple[str, ...],
    monthly_budget: int | None,
    as_json: bool,
) -> None:
    """Make a key, and print it this once.

    Only the key goes to stdout. The organisation `default` is made if it is not there yet.
    """
    accounts = deployment.accounts_with(org, create=True)
    id, key = accounts.directory.create_key(
        org, name=name, expires_at=expires, models=models, monthly_budget=monthly_budget
    )
    made = next(row for row in accounts.reports.keys(org) if row["id"] == id)
    if as_json:
        output.print_json({"key": key} | made)
    else:
        click.echo(f"Made {id} for {made['organisation']}. The key is shown only this once.", err=True)
        print(key)


@keys.command("list")
@click.argument("org", required=False)
@json_option
@click.pass_obj
def list_all(deployment: Deployment, org: str | None, as_json: bool) -> None:
    """List the keys of one organisation, or of all."""
    rows = deployment.accounts().reports.keys(org)
    if as_json:
        output.print_json_list(rows)
    else:
        hinted = (row | {"ends_with": f"...{row['ends_with']}"} for row in rows)
        output.print_table(hinted, _COLUMNS, if_empty="No keys.")


@keys.command()
@click.argument("id_or_key", metavar="ID-OR-KEY")
@json_option
@click.pass_obj
def revoke(deployment: Deployment, id_or_key: str, as_json: bool) -> None:
    """Revoke a key for good, by its id or by the key itself.

    Every worker refuses it within 5 seconds.
    """
    if id_or_key == deployment.settings.api_key:
        raise click.ClickException("That key is the setting GATEWAY_API_KEY: change it there, and restart.")
    accounts = deployment.accounts()
    id = accounts.directory.revoke_key(id_or_key)
    revoked = next(row for row in accounts.reports.keys(None) if row["id"] == id)
    if as_json:
        output.print_json(revoked)
    else:
        print(f"Revoked {id} of {revoked['organisation']}.")
