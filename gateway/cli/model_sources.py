"""The models that a command can name: those of this deployment, or of a gateway that runs elsewhere."""

from typing import TYPE_CHECKING, Protocol, TypeVar
from urllib.parse import quote

import click
import msgspec

from gateway.cli.deployment import Deployment
from gateway.errors import BackendErrorResponse, GatewayError, Unreachable

if TYPE_CHECKING:
    from gateway.config import Settings

T = TypeVar("T")

_TIMEOUT = 5  # seconds


class ListedModel(msgspec.Struct):
    id: str
    window: int | None = msgspec.field(default=None, name="max_input_tokens")
    max_output: int | None = msgspec.field(default=None, name="max_tokens")
    is_default: bool = False


class _Page(msgspec.Struct):
    data: list[ListedModel]


class ModelSource(Protocol):
    def listed(self) -> list[ListedModel]: ...

    def find(self, id: str | None) -> ListedModel:
        """Without an id, the default model."""


class NoAnswer(click.ClickException):
    """The gateway could not be asked."""


class OwnModels:
    def __init__(self, settings: "Settings") -> None:
        from gateway.routing.catalogue import Catalogue

        self._catalogue = Catalogue(settings)
        self._catalogue.refresh(wait=_TIMEOUT)

    def listed(self) -> list[ListedModel]:
        return [self.find(id) for id in self._catalogue.listed()]

    def find(self, id: str | None) -> ListedModel:
        catalogue, model = self._catalogue, self._catalogue.resolve(id)
        id = id or model.id
        return ListedModel(id, catalogue.least_window(model), model.max_output, catalogue.is_default(id))


class RemoteModels:
    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = url, key

    def listed(self) -> list[ListedModel]:
        return self._get("/v1/models", _Page).data

    def find(self, id: str | None) -> ListedModel:
        if id:
            return msgspec.structs.replace(self._get(f"/v1/models/{quote(id)}", ListedModel), id=id)
        if not (models := self.listed()):
            raise click.ClickException(f"{self._url} has no model for this key.")
        return next((model for model in models if model.is_default), models[0])

    def _get(self, path: str, type: type[T]) -> T:
        from gateway.apis.refusals import error_body
        from gateway.transport.adapter import Adapter, ascii_url
        from gateway.transport.call import Call

        if not (self._key.isascii() and self._key.isprintable()):
            raise click.BadParameter("Has a character that no key has.", param_hint="--key")
        call = Call(Adapter(self._url), ascii_url(self._url) + path, {"x-api-key": self._key}, _TIMEOUT)
        try:
            return msgspec.json.decode(call.fetch(None, 3 * _TIMEOUT), type=type)
        except BackendErrorResponse as refusal:
            said = "".join(filter(str.isprintable, error_body.read(refusal.body).message))[:300]
            raise click.ClickException(
                f"{self._url} answered HTTP {refusal.status}. {said}".strip()
            ) from None
        except GatewayError as error:
            why = error.cause if isinstance(error, Unreachable) else "it gave no answer"
            raise NoAnswer(f"Cannot ask {self._url} for its models: {why}.") from None
        except msgspec.DecodeError:
            raise click.ClickException(
                f"{self._url} does not answer as a gateway does. Check --url."
            ) from None


def base_url(deployment: Deployment, given: str | None) -> str:
    """Without /v1, however much of a path was typed."""
    from marshmallow import ValidationError

    from gateway.config.fields import BaseUrl

    prefix = deployment.url_prefix
    try:
        url = BaseUrl().deserialize(given or deployment.settings.url)
    except ValidationError:
        raise click.BadParameter("Must be like https://gateway.example.com.", param_hint="--url") from None
    for ending in ("/messages", "/responses", "/models"):
        url = url.removesuffix(f"/v1{ending}")
    return url.removesuffix("/v1").removesuffix(prefix) + prefix


def client_key(deployment: Deployment, given: str | None) -> str | None:
    return (given or "").strip() or deployment.settings.api_key
