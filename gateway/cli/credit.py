"""`gateway credit`."""

import itertools

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import AMOUNT, json_option
from gateway.jsontext import encode
from gateway.money import format_amount

_ENTRIES_ON_A_SCREEN = 20
_COLUMNS = {"time": "time", "amount": "amount", "generation_id": "generation id", "note": "note"}


@click.group()
def credit() -> None:
    """Prepaid credit."""


@credit.command(context_settings={"ignore_unknown_options": True})  # -5 is an amount, not an option
@click.argument("org")
@click.argument("amount", type=AMOUNT)
@click.option("--note", default="", help="Kept in the ledger, such as an invoice number.")
@json_option
@click.pass_obj
def add(deployment: Deployment, org: str, amount: int, note: str, as_json: bool) -> None:
    """Add credit, or take some back with a negative amount.

    The first entry makes an organisation prepaid: from then on it is served only while it has credit,
    and only by models that have a price.
    """
    accounts = deployment.accounts_with(org)
    balance = format_amount(accounts.directory.add_credit(org, amount, note))
    name = accounts.reports.organisation(org)["name"]
    if as_json:
        output.print_json({"organisation": name, "amount": format_amount(amount), "balance": balance})
    else:
        print(f"The balance of {name} is now {balance}.")


@credit.command()
@click.argument("org")
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"Show the newest N entries. Default: {_ENTRIES_ON_A_SCREEN} in a table, all in JSON.",
)
@click.option("--no-charges", is_flag=True, help="Leave out what requests cost.")
@json_option
@click.pass_obj
def show(deployment: Deployment, org: str, limit: int | None, no_charges: bool, as_json: bool) -> None:
    """Show an organisation's balance and its ledger, newest first."""
    reports = deployment.accounts().reports
    found = reports.organisation(org)
    summary = {"organisation": found["name"], "balance": found["balance"], "reserved": found["reserved"]}
    if as_json:
        opening = encode(summary).decode().removesuffix("}") + ',"ledger":['
        output.print_json_list(reports.ledger(org, limit, charges=not no_charges), opening, "]}")
    elif found["balance"] is None:
        print(f"{found['name']} is not prepaid: it has never been given credit.")
    else:
        output.print_fields(summary)
        print()
        shown = _ENTRIES_ON_A_SCREEN if limit is None else limit
        entries = reports.ledger(org, shown + 1, charges=not no_charges)
        output.print_table(itertools.islice(entries, shown), _COLUMNS, if_empty="No entries shown.")
        if next(entries, None):
            click.echo("There are older entries; --limit shows more.", err=True)
