"""`gateway models`."""

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.model_sources import ModelSource, OwnModels, RemoteModels, base_url, client_key

_COLUMNS = {"id": "model", "window": "window", "max_output": "max output", "default": "default"}


@click.command()
@click.option("--url", metavar="URL", help="Ask the gateway that runs there. Default: read the settings.")
@click.option("--key", metavar="KEY", help="The API key to ask with. Default: GATEWAY_API_KEY.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def models(deployment: Deployment, url: str | None, key: str | None, as_json: bool) -> None:
    """List the model ids that clients can send, with their sizes in tokens."""
    source: ModelSource
    if not (url or key):
        source = OwnModels(deployment.settings)
    elif key := client_key(deployment, key):
        source = RemoteModels(base_url(deployment, url), key)
    else:
        raise click.UsageError("Give --key too.")
    rows = [
        {"id": model.id, "window": model.window, "max_output": model.max_output, "default": model.is_default}
        for model in source.listed()
    ]
    if as_json:
        output.print_json_list(rows)
    else:
        shown = (row | {"default": "yes" if row["default"] else None} for row in rows)
        output.print_table(
            shown, _COLUMNS, if_empty=f"There are no models. `{deployment.command} doctor` says why."
        )
