"""`gateway keys`."""

from typing import Any

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import given_fields, json_option, limit_options, options

_COLUMNS = {
    "id": "id",
    "organisation": "organisation",
    "name": "name",
    "ends_with": "key",
    "state": "state",
    "expires_at": "expires",
    "models": "models",
    "concurrency": "concurrency",
    "requests_per_minute": "requests/min",
    "tokens_per_minute": "tokens/min",
    "monthly_budget": "budget",
    "month_spent": "this month",
}
_key_options = options(
    click.option("--name", help="Whose it is or what it is for, to tell it from others."),
    click.option(
        "--expires", metavar="DATE", help="When it stops working: 2030-01-31 (00:00 UTC) or an ISO time."
    ),
    click.option(
        "--model",
        "models",
        metavar="PATTERN",
        multiple=True,
        help="Allow only these: `qwen*`. May be repeated.",
    ),
    limit_options,
    json_option,
)


def _show_once(made: dict[str, Any], as_json: bool, verb: str) -> None:
    if as_json:
        output.print_json(made)
    else:
        click.echo(
            f"{verb} {made['id']} for {made['organisation']}. The key is shown only this once.", err=True
        )
        print(made["key"])


def _refuse_the_settings_key(deployment: Deployment, id_or_key: str) -> None:
    if id_or_key == deployment.settings.api_key:
        raise click.ClickException("That key is the setting GATEWAY_API_KEY: change it there, and restart.")


@click.group()
def keys() -> None:
    """API keys."""


@keys.command()
@click.argument("org")
@_key_options
@click.pass_obj
def create(deployment: Deployment, /, org: str, as_json: bool, **fields: Any) -> None:
    """Make a key, and print it this once.

    Only the key goes to stdout. Its limits apply besides the organisation's. The organisation `default` is
    made if it is not there yet.
    """
    _show_once(
        deployment.admin_for(org, create=True).create_key(org, **given_fields(fields)), as_json, "Made"
    )


@keys.command("list")
@click.argument("org", required=False)
@json_option
@click.pass_obj
def list_all(deployment: Deployment, org: str | None, as_json: bool) -> None:
    """List the keys of one organisation, or of all."""
    rows = deployment.admin().list_keys(org)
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
    """Revoke a key for good, by its id or by the key itself."""
    _refuse_the_settings_key(deployment, id_or_key)
    revoked = deployment.admin().revoke_key(id_or_key)
    if as_json:
        output.print_json(revoked)
    else:
        print(f"Revoked {revoked['id']} of {revoked['organisation']}.")


@keys.command("set")
@click.argument("id")
@_key_options
@click.pass_obj
def set_fields(deployment: Deployment, /, id: str, as_json: bool, **fields: Any) -> None:
    """Change a key's name, expiry, models or limits.

    The word `none` removes an expiry, a list of models or a limit.
    """
    output.print_one(deployment.admin().update_key(id, **given_fields(fields, required=True)), as_json)


@keys.command()
@click.argument("id_or_key", metavar="ID-OR-KEY")
@json_option
@click.pass_obj
def rotate(deployment: Deployment, id_or_key: str, as_json: bool) -> None:
    """Replace a key's secret, and print the new one this once.

    The old one stops working within 3 seconds. The key keeps its id, its limits and what it has spent.
    """
    _refuse_the_settings_key(deployment, id_or_key)
    _show_once(deployment.admin().rotate_key(id_or_key), as_json, "Rotated")
