"""What the relay hands to the books, and what it gets back."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from gateway.money import Price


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


@dataclass(slots=True)
class CountAdmissionRequest:
    """A token count that asks to start."""

    organisation: str


class Record(Started, kw_only=True):
    """One row of the usage table."""

    outcome: Literal["ok", "error", "client_left", "lost"]
    status: int | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: int = 0
    estimated: bool = False
    first_token_ms: int | None = None
    duration_ms: int | None = None
    masked: str | None = None


@dataclass(slots=True)
class Settlement:
    """A request that has ended. Without a record it reached no back end, and all that it took comes back."""

    id: str
    organisation: str
    record: Record | None


@dataclass(frozen=True, slots=True)
class Rate:
    """A per-minute limit at one moment."""

    limit: int
    remaining: int
    full_at: int


@dataclass(frozen=True, slots=True)
class Admission:
    requests: Rate
    tokens: Rate | None = None
    max_tokens: int | None = None  # set where credit or a budget bounds the answer


Entry = AdmissionRequest | CountAdmissionRequest | Settlement
