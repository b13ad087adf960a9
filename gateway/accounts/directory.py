"""Finds organisations, and makes the organisations, first key and secret that nobody asks for by hand."""

import contextlib
import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, exc, select

from gateway.accounts import clock, names, tables
from gateway.accounts.changes import log_change
from gateway.accounts.database import Database, Lane, lock_task
from gateway.accounts.tables import keys, ledger, organisations
from gateway.config.settings import NewTenants
from gateway.errors import NotFound
from gateway.money import format_amount

DEFAULT_ORGANISATION = "default"
KEY_FORMAT = re.compile(r"sk-gw-[0-9a-f]{48}")


def hash_key(key: str) -> str:
    """A key is 192 random bits, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def new_key_id() -> str:
    return f"key_{secrets.token_hex(6)}"


def new_key(random: bytes | None = None) -> tuple[str, dict[str, str]]:
    """A key, and the columns that are stored in its place."""
    key = f"sk-gw-{(random or secrets.token_bytes(24))[:24].hex()}"
    return key, {"hash": hash_key(key), "hint": key[-4:]}


def find_organisation(connection: Connection, name: object, *, exactly: bool = False) -> Any:
    """Its row. Unless `exactly`, a name that differs in case or spacing will do if only one fits."""
    text = names.as_text(name)
    for stored in (text, names.storable(text)) if names.is_one_line(text) else (names.storable(text),):
        if row := connection.execute(select(organisations).filter_by(name=stored)).first():
            return row
    similar = [] if exactly else similar_organisations(connection, text)
    if len(similar) == 1:
        return similar[0]
    hint = f" Did you mean {' or '.join(repr(row.name) for row in similar[:5])}?" if similar else ""
    raise NotFound(f"There is no organisation named {text[: names.LONGEST_NAME]!r}.{hint}")


def similar_organisations(connection: Connection, name: str) -> list[Any]:
    query = select(organisations).filter_by(search_name=names.search_form(name)).order_by("name")
    return [row for row in connection.execute(query) if names.fold(row.name) == names.fold(name)]


def lock_names(connection: Connection) -> None:
    lock_task(connection, "names")


def insert_organisation(connection: Connection, name: str, columns: Mapping[str, Any]) -> str:
    """Returns its id: its name, unless a renamed organisation has that id. Call `lock_names` first."""
    is_taken = connection.scalar(select(organisations.c.id).filter_by(id=name)) is not None
    id = f"{name} #{secrets.token_hex(4)}" if is_taken else name
    row = {"id": id, "name": name, "search_name": names.search_form(name), "created_at": clock.now()}
    connection.execute(organisations.insert(), {**columns, **row})
    return id


class Directory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ensure_organisation(self, name: str) -> Any:
        """For the default organisation, which an operator may have made in another letter case."""
        with contextlib.suppress(NotFound):
            return self._database.read(
                lambda c: find_organisation(c, name), lane=Lane.LOOKUP, party="default"
            )
        return self._ensure([name], NewTenants(), "gateway")[name]

    def ensure_tenants(self, exact_names: Sequence[str], start: NewTenants) -> dict[str, Any]:
        """The rows of a host app's tenants, by name."""
        if DEFAULT_ORGANISATION in map(names.fold, exact_names):
            self.ensure_organisation(DEFAULT_ORGANISATION)  # or a tenant `DEFAULT` would be taken for it
        return self._ensure(exact_names, start, "host")

    def create_first_key(self) -> str | None:
        """A key of the default organisation, unless there has ever been any key."""
        owner = self.ensure_organisation(DEFAULT_ORGANISATION).id
        key, row = new_key()
        row |= {"id": new_key_id(), "organisation": owner, "name": "first key"}

        def add(connection: Connection) -> str | None:
            lock_task(connection, "first key")
            if connection.execute(select(keys.c.id).limit(1)).first():
                return None
            connection.execute(keys.insert(), {**row, "created_at": clock.now()})
            log_change(connection, "gateway", "key.create", owner, {"name": row["name"]}, key_id=row["id"])
            return key

        return self._database.write(add)

    def deployment_secret(self) -> str:
        """Made once, for deployments that set none of their own."""
        query = select(tables.secrets.c.value).where(tables.secrets.c.name == "deployment")
        make = tables.secrets.insert().values(name="deployment", value=secrets.token_urlsafe(32))
        while not (
            secret := self._database.read(lambda c: c.scalar(query), lane=Lane.LOOKUP, party="secret")
        ):
            with contextlib.suppress(exc.IntegrityError):  # another worker was quicker
                self._database.write(lambda c: c.execute(make), lane=Lane.LOOKUP, party="secret")
        return str(secret)

    def _ensure(self, wanted: Sequence[str], start: NewTenants, interface: str) -> dict[str, Any]:
        def find(connection: Connection) -> dict[str, Any]:
            query = select(organisations).where(organisations.c.name.in_(wanted))
            return {row.name: row for row in connection.execute(query)}

        def create(connection: Connection) -> dict[str, Any]:
            lock_names(connection)
            for name in set(wanted) - find(connection).keys():
                _create_tenant(connection, name, start, interface)
            return find(connection)

        found = self._database.read(find, lane=Lane.LOOKUP, party=interface)
        if len(found) == len(wanted):
            return found
        return self._database.write(create, lane=Lane.LOOKUP, party=interface)


def _create_tenant(connection: Connection, name: str, start: NewTenants, interface: str) -> None:
    amounts = {"monthly_budget": start.monthly_budget, "balance": start.credit}
    id = insert_organisation(connection, name, amounts)
    if start.credit is not None:
        entry = {"organisation": id, "created_at": clock.now(), "amount": start.credit}
        connection.execute(ledger.insert(), entry | {"note": "Starting credit"})
    details = {column: format_amount(amount) for column, amount in amounts.items() if amount is not None}
    log_change(connection, interface, "organisation.create", id, {"name": name} | details)
