"""What the relay hands to the meter, and what it gets back. `organisation` is always an organisation's id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from gateway import jsontext
from gateway.accounts.names import LONGEST_NAME, digested, printable, storable
from gateway.money import Price

# Key ids for the two ways in that have no stored key.
SETTINGS_KEY, HOST_KEY = KEYLESS = "settings", "host"

_LONGEST_ERROR = 500
_MOST_ATTEMPTS = 20


class Started(msgspec.Struct):
    """What is known of a request from its start, and kept in its hold."""

    id: str
    started_at: int
    organisation: str
    key_id: str
    model: str
    backend: str
    dialect: str


class AdmissionRequest(Started):
    """A request that asks to start."""

    price: Price | None
    prompt_tokens: int  # an estimate, or 0 where no limit needs one
    max_tokens: int
    choices: int = 1
    user: str | None = None  # this and the next are for the record, should the worker die
    session: str | None = None
    fee: int = 0  # a cost apart from tokens, such as that of searches


@dataclass(slots=True)
class CountAdmissionRequest:
    """A token count that asks to start."""

    organisation: str
    key_id: str = ""


@dataclass(slots=True)
class ReservationRequest:
    """A running request that asks for the funds for one more call to a model.

    Without `spent`, they are added to what it has reserved. With it, the earlier calls are over and cost that
    much, and the rest of their reservation is given back.
    """

    id: str
    organisation: str
    model: str
    price: Price | None
    prompt_tokens: int
    max_tokens: int
    spent: int | None = None
    fee: int = 0
    choices: int = 1
    used_tokens: int | None = None  # like `spent`, for the per-minute limit


class Record(Started, kw_only=True):
    """One row of the usage table."""

    outcome: Literal["ok", "error", "client_left", "lost"]
    status: int | None = None
    input_tokens: int = 0  # neither read from a cache nor written to one
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    searches: int = 0
    cost: int = 0
    priced: bool = True  # False where the cost is 0 because the model has no price
    estimated: bool = False
    first_token_ms: int | None = None
    duration_ms: int | None = None
    masked: str | None = None  # a JSON object of counts
    user: str | None = None
    session: str | None = None
    requested_model: str | None = None
    helper_models: Sequence[str] = ()  # other models that worked for the request
    error: str | None = None  # what the client was told; never text of the prompt
    attempts: Sequence[Mapping[str, str | int | None]] = ()  # each with `backend`, `model` and `error`


class Settlement(Struct):
    """A request that has ended. Without a record it reached no back end, and all that it took comes back."""

    id: str
    organisation: str
    record: Record | None


class Rate(Struct, frozen=True):
    """A per-minute limit at one moment."""

    limit: int
    remaining: int
    full_at: int


class Admission(Struct, frozen=True):
    requests: Rate
    tokens: Rate | None = None
    max_tokens: int | None = None  # set where credit or a budget bounds the answer


Entry = AdmissionRequest | CountAdmissionRequest | ReservationRequest | Settlement


def attribution(request: AdmissionRequest | Record) -> dict[str, str | None]:
    return {"user": _storable(request.user), "session": _storable(request.session)}


def record_row(record: Record) -> dict[str, Any]:
    """Clients choose some of its text. None of it may make the database refuse the row, and so the charge."""
    attempts = [
        {
            name: printable(value, _LONGEST_ERROR) if isinstance(value, str) else value
            for name, value in a.items()
        }
        for a in record.attempts[-_MOST_ATTEMPTS:]
    ]
    return {
        **asdict(record),
        **attribution(record),
        "requested_model": record.requested_model and printable(record.requested_model, LONGEST_NAME),
        "error": record.error and printable(record.error, _LONGEST_ERROR),
        "attempts": _json_list(attempts),
        "helper_models": _json_list(record.helper_models),
    }


def _storable(text: str | None) -> str | None:
    if not text:
        return None
    # Both are part of an index entry, which PostgreSQL limits in bytes.
    return storable(text) if len(text.encode(errors="replace")) <= 2 * LONGEST_NAME else digested(text)


def _json_list(items: Sequence[Any]) -> str | None:
    return jsontext.encode(items).decode() if items else None
