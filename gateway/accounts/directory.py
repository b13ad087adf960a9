"""Makes and changes organisations, keys and credit. The CLI and the console both come here."""

import contextlib
import hashlib
import secrets
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, exc, select

from gateway import jsontext
from gateway.accounts import clock, tables
from gateway.accounts.database import PATIENCE, Database
from gateway.accounts.tables import keys, ledger, organisations
from gateway.errors import InvalidRequest, NotFound
from gateway.money import LARGEST, format_amount

DEFAULT_ORGANISATION = "default"
KEY_PREFIX = "sk-gw-"
LIMITS = ("concurrency", "requests_per_minute", "tokens_per_minute", "monthly_budget")

_LONGEST_TEXT = 200
_LARGEST_LIMIT = 10**12


def hash_key(key: str) -> str:
    """A key is 192 random bits, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def fold(name: str) -> str:
    """`Acme` and `ACME ` are one organisation."""
    return unicodedata.normalize("NFC", _checked_text("name", name)).casefold()


def find_organisation(connection: Connection, name: str, *, lock: bool = False) -> Row[Any]:
    query = select(organisations).where(organisations.c.folded_name == fold(name))
    if row := connection.execute(query.with_for_update() if lock else query).first():
        return row
    raise NotFound(f"There is no organisation named {name!r}.")


class Directory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_organisation(self, name: str, limits: Mapping[str, int | None] = {}) -> str:
        """`limits` has any of LIMITS; None, or none given, means the deployment's default."""
        name = _checked_text("name", name)
        if not name:
            raise InvalidRequest("An organisation needs a name.")
        row = {"name": name, "folded_name": fold(name), "created_at": clock.now()} | _checked_limits(limits)
        try:
            self._database.write(lambda connection: connection.execute(organisations.insert(), row))
        except exc.IntegrityError:
            raise InvalidRequest(f"An organisation named {name!r} already exists.") from None
        return name

    def ensure_organisation(self, name: str) -> Row[Any]:
        def find() -> Row[Any]:
            return self._database.read(lambda connection: find_organisation(connection, name), PATIENCE)

        try:
            return find()
        except NotFound:
            with contextlib.suppress(InvalidRequest):  # another worker was quicker
                self.create_organisation(name)
            return find()

    def set_limits(self, name: str, limits: Mapping[str, int | None]) -> None:
        if limits:
            self._change_organisation(name, _checked_limits(limits))

    def set_suspended(self, name: str, suspended: bool) -> None:
        self._change_organisation(name, {"suspended": suspended})

    def add_credit(self, name: str, amount: int, note: str = "") -> int:
        """The new balance. The first entry makes an organisation prepaid; a negative one takes back."""
        entry = {"created_at": clock.now(), "amount": amount, "note": _checked_text("note", note)}

        def add(connection: Connection) -> int:
            organisation = find_organisation(connection, name, lock=True)
            balance: int = (organisation.balance or 0) + amount
            if abs(balance) > LARGEST:
                raise InvalidRequest(f"A balance cannot pass {format_amount(LARGEST)}.")
            connection.execute(ledger.insert(), entry | {"organisation": organisation.name})
            which = organisations.c.name == organisation.name
            connection.execute(organisations.update().where(which).values(balance=balance))
            return balance

        return self._database.write(add)

    def create_key(
        self,
        organisation: str,
        *,
        name: str = "",
        expires_at: int | None = None,
        models: Sequence[str] = (),
        monthly_budget: int | None = None,
    ) -> tuple[str, str]:
        """The key's id, and the key itself, which is not kept."""
        if expires_at is not None and expires_at <= clock.now():
            raise InvalidRequest(f"The expiry, {clock.iso(expires_at)}, has already passed.")
        id, key, row = _new_key(name)
        row |= _checked_limits({"monthly_budget": monthly_budget}) | {"expires_at": expires_at}
        if models:
            row["models"] = jsontext.encode([_checked_text("model", model) for model in models]).decode()

        def add(connection: Connection) -> None:
            owner = find_organisation(connection, organisation).name
            connection.execute(keys.insert(), row | {"organisation": owner})

        self._database.write(add)
        return id, key

    def create_first_key(self) -> str | None:
        """A key of the default organisation, unless there has ever been any key."""
        self.ensure_organisation(DEFAULT_ORGANISATION)
        _, key, row = _new_key("first key")

        def add(connection: Connection) -> str | None:
            owner = find_organisation(connection, DEFAULT_ORGANISATION, lock=True).name
            if connection.execute(select(keys.c.id).limit(1)).first():
                return None
            connection.execute(keys.insert(), row | {"organisation": owner})
            return key

        return self._database.write(add)

    def revoke_key(self, id_or_key: str) -> str:
        """The id of the key, which may be given by its id or, having leaked, in full."""
        given = _checked_text("key", id_or_key)

        def revoke(connection: Connection) -> str:
            query = select(keys).where((keys.c.id == given.lower()) | (keys.c.hash == hash_key(given)))
            if not (key := connection.execute(query).first()):
                raise NotFound("There is no such key; `keys list` shows their ids.")
            if key.revoked_at is None:
                connection.execute(keys.update().where(keys.c.id == key.id).values(revoked_at=clock.now()))
            return str(key.id)

        return self._database.write(revoke)

    def deployment_secret(self) -> str:
        """Made once, for deployments that set none of their own."""
        query = select(tables.secrets.c.value).where(tables.secrets.c.name == "deployment")
        make = tables.secrets.insert().values(name="deployment", value=secrets.token_urlsafe(32))
        while not (secret := self._database.read(lambda connection: connection.scalar(query))):
            with contextlib.suppress(exc.IntegrityError):  # another worker was quicker
                self._database.write(lambda connection: connection.execute(make))
        return str(secret)

    def _change_organisation(self, name: str, changes: Mapping[str, object]) -> None:
        def change(connection: Connection) -> None:
            which = organisations.c.name == find_organisation(connection, name).name
            connection.execute(organisations.update().where(which).values(**changes))

        self._database.write(change)


def _new_key(name: str) -> tuple[str, str, dict[str, Any]]:
    id, key = f"key_{secrets.token_hex(6)}", KEY_PREFIX + secrets.token_hex(24)
    row = {"id": id, "hash": hash_key(key), "hint": key[-4:], "created_at": clock.now()}
    return id, key, row | {"name": _checked_text("name", name)}


def _checked_text(what: str, text: str) -> str:
    text = text.strip()
    if len(text) > _LONGEST_TEXT or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in text):
        raise InvalidRequest(f"A {what} is one line of at most {_LONGEST_TEXT} printable characters.")
    return text


def _checked_limits(limits: Mapping[str, int | None]) -> dict[str, Any]:
    for name, value in limits.items():
        if value is None:
            continue
        if name == "monthly_budget":
            if value < 0:
                raise InvalidRequest("A monthly budget cannot be negative.")
        elif not 1 <= value <= _LARGEST_LIMIT:
            raise InvalidRequest(f"The limit on {name.replace('_', ' ')} must be from 1 to {_LARGEST_LIMIT}.")
    return dict(limits)
