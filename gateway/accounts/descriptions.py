"""Descriptions of images, shared by all workers, so that an image is described once and always alike.

Each is encrypted with a key that comes from the image, so the database alone reveals nothing of it.
"""

import base64
import hashlib
import hmac
import threading
from typing import TYPE_CHECKING

from cachetools import TTLCache
from sqlalchemy import Connection, exc

from gateway.accounts import clock
from gateway.accounts.database import Database
from gateway.accounts.tables import descriptions

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

_KEPT_FOR = clock.DAY  # after its last use
_CACHED_FOR = 3600  # seconds
_CACHED_CHARACTERS = 4 * 2**20


class Descriptions:
    """A `key` is 32 secret bytes that stand for one image, for one organisation and one model."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: TTLCache[bytes, str] = TTLCache(
            _CACHED_CHARACTERS, _CACHED_FOR, getsizeof=lambda text: len(text) + 200
        )
        self._lock = threading.Lock()

    def get(self, key: bytes, organisation: str) -> str | None:
        with self._lock:
            if text := self._cache.get(key):
                return text
        renew = descriptions.update().filter_by(id=_id(key)).values(expires_at=clock.now() + _KEPT_FOR)
        query = renew.returning(descriptions.c.sealed)
        sealed = self._database.write(
            lambda connection: connection.scalar(query), sync=False, party=organisation
        )
        return self._remember(key, sealed) if sealed else None

    def add(self, key: bytes, organisation: str, text: str) -> str:
        """Returns the description to use, which is another's if that came first."""
        row = {"id": _id(key), "sealed": _cipher(key).encrypt(text.encode()).decode()}

        def store(connection: Connection) -> None:
            connection.execute(descriptions.delete().where(descriptions.c.expires_at < clock.now()))
            connection.execute(descriptions.insert(), row | {"expires_at": clock.now() + _KEPT_FOR})

        try:
            self._database.write(store, sync=False, party=organisation)
        except exc.IntegrityError:
            return self.get(key, organisation) or text
        return self._remember(key, row["sealed"])

    def _remember(self, key: bytes, sealed: str) -> str:
        text = _cipher(key).decrypt(sealed).decode()
        with self._lock:
            self._cache[key] = text
        return text


def _id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _cipher(key: bytes) -> "Fernet":
    from cryptography.fernet import Fernet  # imported late: most workers never need it

    return Fernet(base64.urlsafe_b64encode(hmac.digest(key, b"description", "sha256")))
