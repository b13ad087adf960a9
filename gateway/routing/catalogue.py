"""Which models there are, and what a client's model id means."""

import dataclasses
from fnmatch import fnmatchcase

from gateway.config import Model, Settings
from gateway.errors import NotFound, SettingsError, Unavailable
from gateway.routing.discovery import Discovery
from gateway.routing.upstream import Upstream, spellings

_FRESH_FOR = 60  # seconds
_FRESH_AFTER_A_MISS = 1
_WAIT_TO_RESOLVE = 8
_WAIT_TO_LIST = 2  # Claude Code gives the list 3 s


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        if not settings.backends:
            raise SettingsError(
                "There is no back end. Set GATEWAY_BACKEND_URL, or GATEWAY_CONFIG to a TOML file."
            )
        self.upstreams = {name: Upstream(backend) for name, backend in settings.backends.items()}
        self._settings = settings
        self._enabled = [upstream for upstream in self.upstreams.values() if upstream.backend.enabled]
        self._discovery = Discovery(self._enabled, self._rebuild)
        self._rebuild()

    def refresh(self, wait: float = 0) -> None:
        self._discovery.refresh(_FRESH_FOR)
        if wait:
            self._discovery.wait(wait)

    def states(self) -> dict[str, str]:
        self.refresh()
        return {name: upstream.state for name, upstream in self.upstreams.items()}

    def listed(self) -> dict[str, Model]:
        """Every id that a client can send, but for patterns."""
        self._discovery.refresh(_FRESH_FOR if self._models else _FRESH_AFTER_A_MISS)
        self._discovery.wait(_WAIT_TO_LIST, until=lambda: all(s.listing is not None for s in self._enabled))
        plain = [alias for alias in self._settings.aliases if not any(mark in alias for mark in "*?[")]
        return self._models | {alias: model for alias in plain if (model := self._find(alias))}

    def resolve(self, id: str | None) -> Model:
        """A pinned model has only that back end, and no fallbacks."""
        self.refresh()
        if model := self._find(id):
            return model
        if not self._settings.models:
            self._discovery.refresh(_FRESH_AFTER_A_MISS)
            self._discovery.wait(_WAIT_TO_RESOLVE, until=lambda: self._find(id))
            if model := self._find(id):
                return model
            if not self._models:
                raise Unavailable("No model is available: the back end lists none, and none is configured.")
        raise NotFound(f"There is no model named {id!r}. GET /v1/models lists the models.")

    def fallbacks(self, model: Model) -> list[Model]:
        return [found for id in model.fallbacks if (found := self._named(id))]

    def window(self, model: Model, backend: str) -> int | None:
        return model.window or self.upstreams[backend].window(model.backends[backend])

    def least_window(self, model: Model) -> int | None:
        """What fits wherever a request for the model may go."""
        serving = (name for name in model.backends if self.upstreams[name].backend.enabled)
        return min(filter(None, (self.window(model, name) for name in serving)), default=None)

    def is_default(self, id: str) -> bool:
        default = self._find(None)
        return bool(default and default.id == id)

    def _find(self, id: str | None) -> Model | None:
        if not id:
            id = self._settings.default_model or next(iter(self._models), "")
        if model := self._models.get(id) if id in self._settings.aliases else self._spelt(id):
            return model
        bare, _, backend = id.rpartition("@")
        if bare and backend in self.upstreams:
            return _pinned(self._spelt(bare) or self._aliased(bare), backend)
        return self._aliased(id)

    def _aliased(self, id: str) -> Model | None:
        aliases = self._settings.aliases
        target = aliases.get(id) or next((to for glob, to in aliases.items() if fnmatchcase(id, glob)), None)
        return self._named(target) if target else None

    def _named(self, id: str) -> Model | None:
        bare, _, backend = id.rpartition("@")
        return self._spelt(id) or _pinned(self._spelt(bare), backend)

    def _spelt(self, id: str) -> Model | None:
        return next(filter(None, map(self._models.get, spellings(id))), None)

    def _rebuild(self) -> None:
        serving: dict[str, dict[str, str]] = {}
        for upstream in self._enabled:
            for id in upstream.listing or ():
                serving.setdefault(id, {})[upstream.backend.name] = id
        models = dict(self._settings.models) or {
            id: self._discovered(id, names) for id, names in serving.items()
        }
        default = self._settings.default_model
        if default and default not in models and default not in self._settings.aliases:
            bare, _, backend = default.rpartition("@")
            id = bare if backend in self.upstreams and bare else default
            if models.keys().isdisjoint(spellings(id)):
                models = {
                    id: self._discovered(id, serving.get(id) or dict.fromkeys(self.upstreams, id))
                } | models
        self._models = models

    def _discovered(self, id: str, backends: dict[str, str]) -> Model:
        listings = [self.upstreams[name].listing for name in backends]
        caps = [listing.max_outputs[id] for listing in listings if listing and id in listing.max_outputs]
        return Model(id, backends, max_output=min(caps)) if caps else Model(id, backends)


def _pinned(model: Model | None, backend: str) -> Model | None:
    if model is None or backend not in model.backends:
        return None
    return dataclasses.replace(model, backends={backend: model.backends[backend]}, fallbacks=())
