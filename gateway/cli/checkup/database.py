"""Checks the database, and that those who pay have models with prices."""

from collections.abc import Iterator, Sequence

from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.reports import View
from gateway.cli.checkup.finding import Finding, failed, ok, warning
from gateway.cli.deployment import Deployment
from gateway.config import Model
from gateway.errors import SettingsError

_NAMES_SHOWN = 5


def check_database(deployment: Deployment, models: Sequence[Model]) -> Iterator[Finding]:
    file = deployment.sqlite_file
    if file and not file.parent.is_dir():
        yield failed("database", f"There is no folder {file.parent}.", "Make it, or correct DATABASE_URL.")
    elif deployment.lacks_database:
        yield warning(
            "database",
            f"There is none yet at {file}; the server makes one when it starts.",
            "If your gateway already has one, run this in its folder or set DATABASE_URL.",
        )
    else:
        yield from _check_contents(deployment, models)


def _check_contents(deployment: Deployment, models: Sequence[Model]) -> Iterator[Finding]:
    try:
        reports = deployment.accounts().reports
        organisations, keys = reports.organisations(), reports.keys(None)
    except DatabaseUnavailable as outage:
        yield failed("database", outage.reason, "Start the database, or correct DATABASE_URL.")
        return
    except SettingsError as error:
        yield failed("database", str(error))
        return
    active = [key for key in keys if key["state"] == "active"]
    counts = f"Organisations: {len(organisations)}. Active keys: {len(active)}."
    yield ok("database", f"The {deployment.database_name} answers. {counts}")
    if models and (payers := _payers(organisations, active)):
        yield _check_prices(models, payers)


def _payers(organisations: Sequence[View], keys: Sequence[View]) -> list[str]:
    names = {row["name"] for row in organisations if row["balance"] or row["monthly_budget"]}
    return sorted(names | {key["organisation"] for key in keys if key["monthly_budget"]})


def _check_prices(models: Sequence[Model], payers: Sequence[str]) -> Finding:
    if not (unpriced := [model.id for model in models if not model.price]):
        return ok("prices", "Every model has a price.")
    return (failed if len(unpriced) == len(models) else warning)(
        "prices",
        f"Models without a price ({_some(unpriced)}) are refused to whoever has credit or a budget "
        f"({_some(payers)}).",
        f'Under [models."{unpriced[0]}"] in the GATEWAY_CONFIG file, set price = {{ input = ..., '
        "output = ... }, for a million tokens each. 0 is a price.",
    )


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
