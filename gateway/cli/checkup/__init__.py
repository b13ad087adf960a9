"""The doctor's checks. They ask back ends as the server does, but record nothing."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence

from gateway.cli.checkup.backend import BackendCheck
from gateway.cli.checkup.database import check_database
from gateway.cli.checkup.finding import Finding, failed, ok
from gateway.cli.checkup.model import check_model
from gateway.cli.checkup.search import check_search
from gateway.cli.deployment import Deployment
from gateway.config import Model, Settings
from gateway.errors import NotFound, SettingsError, Unavailable
from gateway.relay.prompt import PromptBuilder
from gateway.relay.tokenizer_files import TokenizerFiles
from gateway.routing.catalogue import Catalogue

# A section's findings must be read before the next section is asked for.
Section = tuple[str, Iterable[Finding]]

_DEFAULT_MODEL = ""  # as a client asks for it
_WAIT_FOR_LISTS = 11  # seconds; longer than a back end is given


def check_all(deployment: Deployment, only: Sequence[str], timeout: float) -> Iterator[Section]:
    try:
        settings = deployment.settings
    except SettingsError as error:
        yield "Settings", _refusals(error)
        return
    try:
        # These refuse what the server would refuse at its start.
        catalogue, prompts = Catalogue(settings), PromptBuilder(settings, secrets.token_bytes)
        TokenizerFiles(settings.models.values())
    except SettingsError as error:
        yield "Settings", _refusals(error)
        yield "Database", check_database(deployment, [])
        return
    yield "Settings", [ok("settings", f"Valid. Back ends: {', '.join(settings.backends)}.")]

    logging.getLogger("gateway").addHandler(logging.NullHandler())  # the findings say it better
    catalogue.refresh(wait=_WAIT_FOR_LISTS)
    yield (
        "Database",
        check_database(deployment, list({m.id: m for m in catalogue.listed().values()}.values())),
    )
    models, problems = _models_to_try(settings, catalogue, only)
    for name, upstream in catalogue.upstreams.items():
        served = [model for model in models if name in model.backends]
        if not (served or only or settings.models):
            served = [model for model in catalogue.listed().values() if name in model.backends][:1]
        if only and models and not served:
            continue
        backend = BackendCheck(upstream, served, prompts, timeout)
        yield f"Back end {name} ({upstream.backend.profile.kind})", backend.findings()
        for probe in backend.probes:
            yield f"Model {probe.target.model.id} on {name}", check_model(probe)
    yield "Models", problems
    if settings.search and not only:
        yield f"Search provider ({settings.search.kind})", check_search(settings.search)


def _refusals(error: SettingsError) -> list[Finding]:
    return [failed("settings", line) for line in str(error).splitlines()]


def _models_to_try(
    settings: Settings, catalogue: Catalogue, only: Sequence[str]
) -> tuple[list[Model], list[Finding]]:
    models: dict[str, Model] = {}
    problems = []
    for id in dict.fromkeys(only or [_DEFAULT_MODEL, *settings.models, *settings.aliases.values()]):
        try:
            model = catalogue.resolve(id)
        except NotFound:
            fix = "Correct --model." if only else "Correct the alias that points to it."
            problems.append(failed("name", f"There is no model named {id!r}.", fix))
            continue
        except Unavailable:
            # A back end that gave no list at all fails its own check, which tells more.
            if all(
                upstream.listing is not None
                for upstream in catalogue.upstreams.values()
                if upstream.backend.enabled
            ):
                fix = "Load a model at the back end, or name one in GATEWAY_MODEL."
                problems.append(failed("default", "No model is listed, and none is configured.", fix))
            break
        models.setdefault(model.id, model)
        if not any(settings.backends[name].enabled for name in model.backends):
            problems.append(failed("enabled", f"Every back end of {model.id} is disabled.", "Enable one."))
    return list(models.values()), problems
