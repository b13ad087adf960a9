"""Who is asking: keys and organisations, looked up and cached for a moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import select

from gateway import jsontext
from gateway.accounts import clock, names
from gateway.accounts.database import Database, Lane
from gateway.accounts.directory import DEFAULT_ORGANISATION, KEY_FORMAT, Directory, hash_key
from gateway.accounts.entries import HOST_KEY, SETTINGS_KEY
from gateway.accounts.loader import BatchLoader
from gateway.accounts.quota import Revoked, Suspended
from gateway.accounts.tables import keys, organisations
from gateway.config import Settings
from gateway.errors import Forbidden, Unauthenticated

_CACHED_FOR = 2.0  # seconds
_KEY_COLUMNS = (
    *("id", "hash", "name", "models", "expires_at", "revoked_at"),
    *("concurrency", "tokens_per_minute", "monthly_budget"),
)
_SELECT_KEYS = select(organisations, *(keys.c[name].label(f"key_{name}") for name in _KEY_COLUMNS)).join(keys)


@dataclass(frozen=True, slots=True)
class Caller:
    organisation: str  # its id, which is the name that it was made with
    key_id: str
    concurrency: int
    pays: bool  # has credit or a budget
    token_limited: bool
    suspended: bool
    models: Sequence[str] | None = None
    expires_at: int | None = None
    revoked: bool = False
    organisation_name: str | None = None
    key_name: str | None = None
    key_concurrency: int | None = None

    def may_use(self, model: str) -> bool:
        return self.models is None or any(allows(pattern, model) for pattern in self.models)

    def refusal(self) -> Forbidden | None:
        if self.revoked:
            return Revoked()
        if self.expires_at is not None and self.expires_at <= clock.now():
            return KeyExpired(f"This API key expired at {clock.iso(self.expires_at)}.")
        return Suspended() if self.suspended else None


def allows(pattern: str, model: str) -> bool:
    """Whether one of a key's patterns covers a model's id."""
    return model == pattern or fnmatchcase(model, pattern)


class KeyExpired(Forbidden):
    pass


class Callers:
    """A refusal of a caller who is known has the `organisation` that it counts against."""

    def __init__(self, database: Database, directory: Directory, settings: Settings) -> None:
        self._database, self._directory, self._settings = database, directory, settings
        self._settings_hash = settings.api_key and hash_key(settings.api_key)
        self._by_hash = BatchLoader(self._read_keys, _CACHED_FOR)
        self._by_name = BatchLoader(self._read_tenants, _CACHED_FOR)

    def with_key(self, offered: Sequence[str]) -> Caller:
        """The caller of the first key that is good."""
        refused = None
        for key in offered:
            hash = hash_key(key)
            may_be_ours = hash == self._settings_hash or KEY_FORMAT.fullmatch(key)
            if may_be_ours and (caller := self._by_hash.get(hash)):
                if not caller.refusal():
                    return caller
                refused = refused or caller
        if refused:
            return _unless_refused(refused)
        if offered:
            raise Unauthenticated("This API key is not known here.")
        raise Unauthenticated("Send an API key, as x-api-key or Authorization: Bearer.")

    def of_organisation(self, name: object) -> Caller:
        """A caller that the host app vouches for, by a str, an int or a UUID. Only the exact name matches."""
        if not (text := names.as_text(name)):
            raise Unauthenticated("This request names no organisation.")
        caller = self._by_name.get(names.storable(text))
        assert caller
        return _unless_refused(caller)

    def forget(self) -> None:
        self._by_hash.clear()
        self._by_name.clear()

    def _read_keys(self, hashes: Sequence[str]) -> dict[str, Caller]:
        query = _SELECT_KEYS.where(keys.c.hash.in_(hashes))
        rows = self._database.read(lambda c: c.execute(query).all(), lane=Lane.LOOKUP, party="keys")
        found = {row.key_hash: self._key_caller(row) for row in rows}
        if self._settings_hash and self._settings_hash in hashes:
            default = self._directory.ensure_organisation(DEFAULT_ORGANISATION)
            found[self._settings_hash] = self._caller(default, SETTINGS_KEY)
        return found

    def _read_tenants(self, exact_names: Sequence[str]) -> dict[str, Caller]:
        rows = self._directory.ensure_tenants(exact_names, self._settings.new_tenants)
        return {name: self._caller(row, HOST_KEY) for name, row in rows.items()}

    def _key_caller(self, row: Any) -> Caller:
        return self._caller(
            row,
            row.key_id,
            row.key_monthly_budget,
            row.key_tokens_per_minute,
            models=row.key_models and jsontext.ANY.decode(row.key_models),
            expires_at=row.key_expires_at,
            revoked=row.key_revoked_at is not None,
            key_name=row.key_name,
            key_concurrency=row.key_concurrency,
        )

    def _caller(
        self, row: Any, key_id: str, key_budget: int | None = None, key_tokens: int | None = None, **key: Any
    ) -> Caller:
        defaults = self._settings.limits
        return Caller(
            row.id,
            key_id,
            concurrency=row.concurrency or defaults.concurrency,
            pays=(row.balance, row.monthly_budget, key_budget) != (None, None, None),
            token_limited=bool(key_tokens or row.tokens_per_minute or defaults.tokens_per_minute),
            suspended=row.suspended,
            organisation_name=row.name,
            **key,
        )


def _unless_refused(caller: Caller) -> Caller:
    if refusal := caller.refusal():
        refusal.organisation = caller.organisation
        raise refusal
    return caller
