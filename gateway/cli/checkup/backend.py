"""Checks one back end: its address, its kind and each of its keys."""

import dataclasses
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from gateway.cli.checkup.finding import Finding, failed, ok, warning
from gateway.cli.checkup.probe import Probe, ProbeAnswer, ProbeFailure
from gateway.config import Model
from gateway.config.sources import VARIABLES
from gateway.errors import BackendErrorResponse, GatewayError, Unreachable
from gateway.relay.prompt import PromptBuilder
from gateway.routing.discovery import list_models
from gateway.routing.router import Target
from gateway.routing.upstream import Endpoint, Upstream


class BackendCheck:
    def __init__(
        self, upstream: Upstream, models: Sequence[Model], prompts: PromptBuilder, timeout: float
    ) -> None:
        self.probes: list[Probe] = []  # one for each model, once `findings` has found a way in
        self._upstream, self._backend, self._models = upstream, upstream.backend, models
        self._prompts, self._timeout = prompts, timeout
        self._url = urlsplit(upstream.backend.url)
        self._origin = f"{self._url.scheme}://{self._url.netloc}"  # the rest may hold a secret

    def findings(self) -> Iterator[Finding]:
        if not self._backend.enabled:
            yield ok("enabled", "It is disabled, and was not tried.")
            return
        yield (address := self._check_address())
        if address.status == "failed":
            return
        yield from self._check_kind()
        if self._models:
            yield from self._check_keys()

    def _check_address(self) -> Finding:
        try:
            listing = (
                list_models(self._upstream) if self._upstream.listing is None else self._upstream.listing
            )
        except Unreachable as error:
            detail = f"{self._origin}: {ProbeFailure.of(error, self._upstream).reason}"
            return failed("reachable", detail, self._how_to_reach(error.cause))
        except (BackendErrorResponse, GatewayError) as error:
            return self._explain_missing_list(ProbeFailure.of(error, self._upstream))
        masking = "masked" if self._backend.mask else "not masked"
        return ok(
            "reachable", f"{self._origin} answers. Models listed: {len(listing)}. Requests are {masking}."
        )

    def _how_to_reach(self, cause: str) -> str:
        if "CERTIFICATE" in cause:
            return "If you trust its certificate's authority, name that one's file in REQUESTS_CA_BUNDLE."
        if "SSL" in cause or "TLS" in cause:
            return f"It may not speak TLS: try http:// in {self._setting('url')}."
        return f"Start it, or correct the host and port in {self._setting('url')}."

    def _explain_missing_list(self, failure: ProbeFailure) -> Finding:
        detail, path = f"{self._origin} gives no list of models: {failure.reason}", self._url.path
        if failure.is_about_key and not self._models:
            return failed("key", failure.reason, self._how_to_mend_key())
        if not path.endswith("/v1") and self._lists_models_at(f"{path}/v1"):
            return failed("reachable", detail, f"Add /v1 to the end of {self._setting('url')}.")
        if path not in ("", "/v1") and self._lists_models_at("/v1"):
            return failed("reachable", detail, f"Set {self._setting('url')} to {self._origin}/v1.")
        if failure.is_about_key:
            return ok("reachable", f"{self._origin} answers.")  # the check of its keys says the rest
        fix = f"Check {self._setting('url')}: it should be what comes before /chat/completions or /messages."
        return (warning if self._models else failed)("reachable", detail, fix)

    def _lists_models_at(self, path: str) -> bool:
        try:
            list_models(
                Upstream(dataclasses.replace(self._backend, url=self._url._replace(path=path).geturl()))
            )
        except (BackendErrorResponse, GatewayError):
            return False
        return True

    def _check_kind(self) -> Iterator[Finding]:
        kind, likely = self._upstream.backend.profile.kind, self._upstream.looks_like
        if likely == kind:
            yield ok("kind", f"It looks like {kind}, and is treated so.")
        elif likely:
            fix = f"Set {self._setting('kind')} to {likely}, so that requests are fitted to it."
            yield warning("kind", f"It looks like {likely}, but is configured as {kind}.", fix)

    def _check_keys(self) -> Iterator[Finding]:
        probes = [self._probe(self._models[0], endpoint) for endpoint in self._upstream.endpoints]
        working = [probe for probe in probes if isinstance(probe.greeting, ProbeAnswer)]
        undecided = []
        for number, probe in enumerate(probes, 1):
            check, greeting = f"key {number}" if len(probes) > 1 else "key", probe.greeting
            if isinstance(greeting, ProbeAnswer):
                yield ok(check, "Accepted." if self._backend.keys else "None is set, and none is asked for.")
            elif greeting.is_about_key or working:
                yield greeting.finding(check, self._how_to_mend_key())
            else:  # it may be the model's fault, and that has a check of its own
                undecided.append(probe)
        if usable := working or undecided:
            endpoint = usable[0].target.endpoint
            self.probes = [usable[0], *(self._probe(model, endpoint) for model in self._models[1:])]

    def _how_to_mend_key(self) -> str:
        if not self._backend.keys:
            return f"It wants a key: set {self._setting('key')}."
        return f"Correct {self._setting('key')}, or see to the account behind that key."

    def _probe(self, model: Model, endpoint: Endpoint) -> Probe:
        name = model.backends[self._backend.name]
        window = model.window or self._upstream.window(name)
        return Probe(Target(model, endpoint, name, window), self._prompts, self._timeout)

    def _setting(self, field: str) -> str:
        path = f"backends.{self._backend.name}.{field}"
        return next((variable for variable, its in VARIABLES.items() if its == path), path)
