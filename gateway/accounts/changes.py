"""The log of changes to organisations, keys and credit. It also remembers idempotency keys."""

import hashlib
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.tables import changes


def log_change(
    connection: Connection,
    interface: str,
    action: str,
    organisation_id: str,
    details: Mapping[str, Any],
    *,
    key_id: str | None = None,
    idempotency_key: str | None = None,
) -> None:
    row = {
        "created_at": clock.now(),
        "interface": interface,
        "action": action,
        "organisation": organisation_id,
        "key_id": key_id,
        "details": jsontext.encode(details).decode(),
        "idempotency_hash": idempotency_key and _hash(idempotency_key),
    }
    connection.execute(changes.insert(), row)


def earlier_change(connection: Connection, organisation_id: str, idempotency_key: str | None) -> Any:
    """The row of the change that was made with this idempotency key, or None."""
    if idempotency_key is None:
        return None
    query = select(changes).filter_by(organisation=organisation_id, idempotency_hash=_hash(idempotency_key))
    return connection.execute(query).first()


def _hash(idempotency_key: str) -> str:
    return hashlib.sha256(idempotency_key.encode()).hexdigest()
