"""The models that may work for one request, and the order in which to try their back ends."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from gateway.accounts.callers import Caller
from gateway.accounts.quota import Unpriced
from gateway.config import Model
from gateway.errors import Forbidden
from gateway.routing.catalogue import Catalogue
from gateway.routing.router import Affinity, Router, Target

_SLACK_AMONG_WORKERS = 4  # each worker sees only its own share of the load


class ModelChoice(Struct, frozen=True):
    _catalogue: Catalogue
    _router: Router
    _caller: Caller
    _affinity: Callable[[], Affinity]
    _workers: int

    def requested(self, id: str | None) -> list[Model]:
        """The model that the client names, and then its fallbacks."""
        model = self._catalogue.resolve(id)
        if not self._caller.may_use(model.id):
            raise Forbidden(f"This API key may not use the model {model.id}.")
        if self._caller.pays and not model.price:
            raise Unpriced(model.id)
        return self._usable([model, *self._catalogue.fallbacks(model)])

    def helper(self, id: str | None) -> list[Model]:
        """A model that another one names, and then its fallbacks; none unless the caller may use it."""
        if not (id and self._usable([model := self._catalogue.resolve(id)])):
            return []
        return self._usable([model, *self._catalogue.fallbacks(model)])

    def targets(self, models: Sequence[Model]) -> list[Target]:
        return self._router.targets(models, self._affinity, 1 if self._workers <= 1 else _SLACK_AMONG_WORKERS)

    def _usable(self, models: Sequence[Model]) -> list[Model]:
        caller = self._caller
        return [model for model in models if caller.may_use(model.id) and (model.price or not caller.pays)]
