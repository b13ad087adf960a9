"""Who is asking: keys and organisations, looked up and remembered for a moment."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import select

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.database import PATIENCE, Database
from gateway.accounts.directory import DEFAULT_ORGANISATION, KEY_PREFIX, Directory, hash_key
from gateway.accounts.quota import Suspended
from gateway.accounts.tables import keys, organisations
from gateway.config import Limits
from gateway.errors import Forbidden, Unauthenticated

# Key ids in usage records for the two ways in that have no stored key.
SETTINGS_KEY, HOST_KEY = "settings", "host"

_REMEMBERED_FOR = 2.0  # seconds: how long a revoked key can go on working


@dataclass(frozen=True, slots=True)
class Caller:
    organisation: str
    key_id: str
    concurrency: int
    pays: bool  # has credit or a budget
    token_limited: bool
    suspended: bool
    models: Sequence[str] | None = None
    expires_at: int | None = None
    revoked: bool = False

    def may_use(self, model: str) -> bool:
        return self.models is None or any(model == p or fnmatchcase(model, p) for p in self.models)

    def refusal(self) -> Forbidden | None:
        if self.revoked:
            return Forbidden("This API key has been revoked.")
        if self.expires_at is not None and self.expires_at <= clock.now():
            return Forbidden(f"This API key expired at {clock.iso(self.expires_at)}.")
        return Suspended() if self.suspended else None


class Callers:
    def __init__(
        self, database: Database, directory: Directory, defaults: Limits, api_key: str | None
    ) -> None:
        self._database, self._directory, self._defaults = database, directory, defaults
        self._settings_hash = api_key and hash_key(api_key)
        self._known: dict[tuple[str, str], tuple[float, Caller]] = {}

    def with_key(self, offered: Sequence[str]) -> Caller:
        """The caller of the first key that is good."""
        refusal = None
        for key in offered:
            hash = hash_key(key)
            may_be_ours = key.startswith(KEY_PREFIX) or hash == self._settings_hash
            if may_be_ours and (caller := self._remembered("key", hash, self._read_key)):
                if not (refused := caller.refusal()):
                    return caller
                refusal = refusal or refused
        if offered:
            raise refusal or Unauthenticated("This API key is not known here.")
        raise Unauthenticated("Send an API key, as x-api-key or Authorization: Bearer.")

    def of_organisation(self, name: str) -> Caller:
        """A caller that the host app vouches for."""
        caller = self._remembered("host", name, lambda name: self._keyless(name, HOST_KEY))
        assert caller
        if refusal := caller.refusal():
            raise refusal
        return caller

    def _remembered(self, kind: str, name: str, read: Callable[[str], Caller | None]) -> Caller | None:
        now = time.monotonic()
        stale_at, known = self._known.get((kind, name), (0.0, None))
        if now < stale_at:
            return known
        if known:  # one request reads it afresh; a crowd of others need not
            self._known[kind, name] = min(now + 0.5, stale_at + 1), known
        if caller := read(name):
            self._known[kind, name] = now + _REMEMBERED_FOR, caller
        return caller

    def _read_key(self, hash: str) -> Caller | None:
        if hash == self._settings_hash:
            return self._keyless(DEFAULT_ORGANISATION, SETTINGS_KEY)
        key_columns = keys.c.id, keys.c.models, keys.c.expires_at, keys.c.revoked_at
        query = select(organisations, *key_columns, keys.c.monthly_budget.label("key_budget"))
        query = query.join(keys).where(keys.c.hash == hash)
        row = self._database.read(lambda connection: connection.execute(query).first(), PATIENCE)
        if row is None:
            return None
        return self._caller(
            row,
            row.id,
            row.key_budget,
            models=row.models and jsontext.ANY.decode(row.models),
            expires_at=row.expires_at,
            revoked=row.revoked_at is not None,
        )

    def _keyless(self, name: str, key_id: str) -> Caller:
        return self._caller(self._directory.ensure_organisation(name), key_id, None)

    def _caller(self, organisation: Any, key_id: str, key_budget: int | None, **key: Any) -> Caller:
        return Caller(
            organisation.name,
            key_id,
            concurrency=organisation.concurrency or self._defaults.concurrency,
            pays=(organisation.balance, organisation.monthly_budget, key_budget) != (None, None, None),
            token_limited=bool(organisation.tokens_per_minute or self._defaults.tokens_per_minute),
            suspended=organisation.suspended,
            **key,
        )
