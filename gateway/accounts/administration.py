"""Every change to organisations, keys and credit, and every report on them, from any interface."""

import hmac
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from sqlalchemy import Connection, select

from gateway import jsontext
from gateway.accounts import clock, names, schemas
from gateway.accounts.changes import earlier_change, log_change
from gateway.accounts.database import Database
from gateway.accounts.directory import (
    DEFAULT_ORGANISATION,
    find_organisation,
    hash_key,
    insert_organisation,
    lock_names,
    new_key,
    new_key_id,
    similar_organisations,
)
from gateway.accounts.entries import KEYLESS
from gateway.accounts.reports import Reports
from gateway.accounts.schemas import load_fields
from gateway.accounts.sums import Scope
from gateway.accounts.tables import keys, ledger, organisations
from gateway.accounts.views import View, key_view, plain_fields
from gateway.errors import Conflict, InvalidFields, NotFound
from gateway.money import LARGEST, format_amount

T = TypeVar("T")
Interface = Literal["cli", "console", "api", "python"]

_UNGUESSABLE = 20


class Administration:
    """Takes values as users give them, and returns plain data: ISO times, and money as decimal text.

    Methods raise InvalidFields, NotFound or Conflict, and then change nothing.
    """

    def __init__(
        self,
        interface: Interface,
        database: Database,
        reports: Reports,
        key_secret: Callable[[], bytes],
        on_change: Callable[[], None],
    ) -> None:
        self._interface, self._database, self._reports = interface, database, reports
        self._key_secret, self._on_change = key_secret, on_change
        # People may be loose with letter case. A program that is must not reach another tenant.
        self._exactly = interface in ("api", "python")

    # Organisations

    def create_organisation(
        self, /, name: object = "", *, idempotency_key: str | None = None, **limits: Any
    ) -> View:
        """A repeated `idempotency_key` returns the organisation that it made."""
        given = load_fields(schemas.OrganisationFields(), {"name": name, **limits})
        once = _checked(idempotency_key)

        def create(connection: Connection) -> str:
            lock_names(connection)
            for other in similar_organisations(connection, given["name"]):
                if earlier_change(connection, other.id, once):
                    return str(other.id)
            _reserve_name(connection, given["name"])
            id, details = insert_organisation(connection, given["name"], given), plain_fields(given)
            log_change(connection, self._interface, "organisation.create", id, details, idempotency_key=once)
            return id

        return self._reports.organisation(id=self._write(create))

    def update_organisation(self, organisation: object, /, **fields: Any) -> View:
        """Rename it, suspend it or change its limits. What is not given stays as it is."""
        given = load_fields(schemas.OrganisationChanges(), fields)
        expected = given.pop("expected", {})

        def update(connection: Connection) -> str:
            row = self._lock(connection, organisation)
            for limit, value in expected.items():
                if getattr(row, limit) not in (value, given.get(limit, value)):
                    raise Conflict(f"Its {limit.replace('_', ' ')} has been changed in the meantime.")
            if changed := _differences(row, given):
                log_change(connection, self._interface, "organisation.update", row.id, _edits(row, changed))
                if "name" in changed:
                    if row.name == DEFAULT_ORGANISATION:
                        raise Conflict(
                            "The default organisation cannot be renamed: GATEWAY_API_KEY belongs to it."
                        )
                    _reserve_name(connection, changed["name"], own_id=row.id)
                    changed["search_name"] = names.search_form(changed["name"])
                connection.execute(organisations.update().filter_by(id=row.id).values(changed))
            return str(row.id)

        return self._reports.organisation(id=self._write(update))

    def organisation(self, organisation: object, /) -> View:
        return self._reports.organisation(id=self._id(organisation))

    def list_organisations(
        self, search: str = "", *, limit: int | None = None, offset: int = 0
    ) -> list[View]:
        return self._reports.organisations(search, limit, offset)

    # Keys. Where `organisation` is given, a key of another one is not found.

    def create_key(self, organisation: object, /, **fields: Any) -> View:
        """Only this result has `key`. A repeated `idempotency_key` returns the same key, and makes none."""
        given = load_fields(schemas.NewKeyFields(), fields)
        once = given.pop("idempotency_key", None)
        columns, key_for = _key_columns({"name": ""} | given), self._key_maker(once)

        def create(connection: Connection) -> View:
            owner, details = self._lock(connection, organisation).id, plain_fields(columns)
            if earlier := earlier_change(connection, owner, once):
                if (earlier.action, jsontext.ANY.decode(earlier.details)) != ("key.create", details):
                    raise Conflict("That idempotency key was used for something else.")
                key, stored = key_for(id := earlier.key_id)
                if connection.scalar(select(keys.c.hash).filter_by(id=id)) != stored["hash"]:
                    raise Conflict(f"That idempotency key made {id}, which can no longer be shown.")
            else:
                key, stored = key_for(id := new_key_id())
                row = {"id": id, "organisation": owner, "created_at": clock.now()}
                connection.execute(keys.insert(), {**columns, **stored, **row})
                log_change(
                    connection, self._interface, "key.create", owner, details, key_id=id, idempotency_key=once
                )
            return {"key": key} | key_view(self._find_key(connection, id, None))

        return self._write(create)

    def update_key(self, id: str, organisation: object = None, /, **fields: Any) -> View:
        columns = _key_columns(load_fields(schemas.KeyFields(), fields))
        return self._change_key(id, organisation, "key.update", lambda key: columns)

    def rotate_key(
        self, id: str, organisation: object = None, /, *, idempotency_key: str | None = None
    ) -> View:
        """Replace the secret; the id, limits and spending stay. A repeat returns the same secret."""
        once = _checked(idempotency_key)
        secret, columns = self._key_maker(once)(self.key(id, organisation)["id"])

        def rotate(key: Any) -> Mapping[str, Any]:
            if key.revoked_at is not None:
                raise Conflict("That key is revoked. Make a new one.")
            return columns

        return {"key": secret} | self._change_key(id, organisation, "key.rotate", rotate, once)

    def revoke_key(self, id: str, organisation: object = None, /, *, forget: bool = False) -> View:
        """`id` may also be the key itself. With `forget` its hash is erased, so that it is not known."""

        def revoke(key: Any) -> Mapping[str, Any]:
            return {"revoked_at": key.revoked_at or clock.now(), "hash": key.id if forget else key.hash}

        return self._change_key(id, organisation, "key.revoke", revoke)

    def key(self, id: str, organisation: object = None, /) -> View:
        return key_view(self._database.read(lambda connection: self._find_key(connection, id, organisation)))

    def list_keys(
        self, organisation: object = None, /, *, limit: int | None = None, offset: int = 0
    ) -> list[View]:
        return self._reports.keys(id=self._id_if_given(organisation), limit=limit, offset=offset)

    # Credit

    def add_credit(self, organisation: object, /, amount: Any = None, **fields: Any) -> View:
        """The first entry makes an organisation prepaid. A repeated `idempotency_key` adds nothing."""
        given = load_fields(schemas.CreditFields(), {"amount": amount, **fields})
        once, details = given.pop("idempotency_key"), plain_fields(given)

        def add(connection: Connection) -> View:
            row = self._lock(connection, organisation)
            balance = row.balance or 0
            if earlier := earlier_change(connection, row.id, once):
                if jsontext.ANY.decode(earlier.details).get("amount") != details["amount"]:
                    raise Conflict("That idempotency key was used for another amount.")
            else:
                balance += given["amount"]
                if abs(balance) > LARGEST:
                    raise InvalidFields({"amount": [f"A balance cannot pass {format_amount(LARGEST)}."]})
                _enter_credit(connection, row.id, given, balance)
                log_change(connection, self._interface, "credit.add", row.id, details, idempotency_key=once)
            result = {
                "organisation": row.name,
                "amount": details["amount"],
                "balance": format_amount(balance),
            }
            return result | {"repeated": earlier is not None}

        return self._write(add)

    def end_prepaid(self, organisation: object, /) -> View:
        """Write off the balance, and serve the organisation without credit again."""

        def end(connection: Connection) -> str:
            row = self._lock(connection, organisation)
            if row.balance is not None:
                entry = {"amount": -row.balance, "note": "No longer prepaid"}
                _enter_credit(connection, row.id, entry, None)
                log_change(connection, self._interface, "credit.end", row.id, plain_fields(entry))
            return str(row.id)

        return self._reports.organisation(id=self._write(end))

    def ledger(
        self,
        organisation: object,
        /,
        *,
        charges: bool = True,
        limit: int | None = None,
        before: int | None = None,
    ) -> Iterator[View]:
        return self._reports.ledger(id=self._id(organisation), limit=limit, charges=charges, before=before)

    # Reports

    def usage(self, /, *, limit: int | None = None, offset: int = 0, **query: Any) -> list[View]:
        """Sums, with a row for each combination of the groups in `by`."""
        given = load_fields(schemas.UsageGrouping(), _without_nones(query))
        by, sort = given.pop("by", ["organisation"]), given.pop("sort", None)
        return self._reports.sums(self._scope(given), by, sort=sort, limit=limit, offset=offset)

    def records(
        self, /, *, limit: int | None = None, before: str | None = None, **filters: Any
    ) -> Iterator[View]:
        return self._reports.records(self.scope(**filters), limit, before)

    def record(self, id: str, /) -> View:
        if record := self._reports.record(id):
            return record
        raise NotFound("No record has that id. A request leaves one when it ends, if it reached a back end.")

    def refusals(
        self,
        organisation: object = None,
        since: Any = None,
        until: Any = None,
        *,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[View]:
        return self._reports.refusals(
            self.scope(organisation=organisation, since=since, until=until), limit, offset
        )

    def changes(
        self, organisation: object = None, *, limit: int | None = None, before: int | None = None
    ) -> Iterator[View]:
        return self._reports.changes(id=self._id_if_given(organisation), limit=limit, before=before)

    def scope(self, /, **filters: Any) -> Scope:
        """Filters, checked, as Reports takes them."""
        return self._scope(load_fields(schemas.UsageFilters(), _without_nones(filters)))

    def _scope(self, filters: dict[str, Any]) -> Scope:
        # A mistyped filter must not look like a time without usage.
        if "key" in filters and filters["key"] not in KEYLESS:
            filters["key"] = self.key(filters["key"])["id"]
        return Scope(organisation_id=self._id_if_given(filters.pop("organisation", None)), **filters)

    def _key_maker(self, once: str | None) -> Callable[[str], tuple[str, dict[str, str]]]:
        """Makes the key for an id. It derives from the idempotency key, so that a repeat can show it."""
        if not once:
            return lambda id: new_key()
        # Only the API is sure to mix in a secret that is not in the database.
        if len(once) < _UNGUESSABLE and self._interface != "api":
            raise InvalidFields({"idempotency_key": ["Use 20 or more random characters, such as a UUID."]})
        secret = self._key_secret()
        return lambda id: new_key(hmac.digest(secret, f"{id} {once}".encode(), "sha256"))

    def _write(self, work: Callable[[Connection], T]) -> T:
        result = self._database.write(work)
        self._on_change()
        return result

    def _id(self, organisation: object) -> str:
        return str(
            self._database.read(lambda c: find_organisation(c, organisation, exactly=self._exactly)).id
        )

    def _id_if_given(self, organisation: object) -> str | None:
        return None if organisation is None else self._id(organisation)

    def _lock(self, connection: Connection, organisation: object) -> Any:
        return _lock_by_id(connection, find_organisation(connection, organisation, exactly=self._exactly).id)

    def _find_key(self, connection: Connection, id_or_key: str, organisation: object) -> Any:
        given = names.printable(id_or_key.strip(), names.LONGEST_NAME)
        query = select(keys, organisations.c.name.label("organisation_name")).join(organisations)
        query = query.where((keys.c.id == given.lower()) | (keys.c.hash == hash_key(given)))
        if organisation is not None:
            owner = find_organisation(connection, organisation, exactly=self._exactly)
            query = query.where(keys.c.organisation == owner.id)
        if key := connection.execute(query).first():
            return key
        raise NotFound("There is no such key; the list of keys shows their ids.")

    def _change_key(
        self,
        id: str,
        organisation: object,
        action: str,
        columns_for: Callable[[Any], Mapping[str, Any]],
        once: str | None = None,
    ) -> View:
        def change(connection: Connection) -> View:
            owner = _lock_by_id(connection, self._find_key(connection, id, organisation).organisation).id
            key = self._find_key(connection, id, organisation)  # again, now that it cannot change
            if changed := _differences(key, columns_for(key)):
                if earlier_change(connection, owner, once):
                    raise Conflict("That was done before, and the key has been changed since.")
                connection.execute(keys.update().filter_by(id=key.id).values(changed))
                changed.pop("hash", None)
                edits = _edits(key, changed)
                log_change(
                    connection, self._interface, action, owner, edits, key_id=key.id, idempotency_key=once
                )
            return key_view(self._find_key(connection, key.id, None))

        return self._write(change)


def _checked(idempotency_key: str | None) -> str | None:
    given = load_fields(schemas.NewKeyFields(), {"idempotency_key": idempotency_key})
    return given.get("idempotency_key")


def _lock_by_id(connection: Connection, id: str) -> Any:
    return connection.execute(select(organisations).filter_by(id=id).with_for_update()).one()


def _reserve_name(connection: Connection, name: str, own_id: str | None = None) -> None:
    lock_names(connection)
    for other in similar_organisations(connection, name):
        if other.id != own_id:
            raise Conflict(f"An organisation named {other.name!r} already exists.")


def _enter_credit(connection: Connection, id: str, entry: Mapping[str, Any], balance: int | None) -> None:
    connection.execute(ledger.insert(), {**entry, "organisation": id, "created_at": clock.now()})
    connection.execute(organisations.update().filter_by(id=id).values(balance=balance))


def _key_columns(given: dict[str, Any]) -> dict[str, Any]:
    if "expires" in given:
        given["expires_at"] = given.pop("expires")
    if given.get("models"):
        given["models"] = jsontext.encode(given["models"]).decode()
    return given


def _differences(row: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in columns.items() if getattr(row, name) != value}


def _edits(row: Any, changed: Mapping[str, Any]) -> View:
    before = plain_fields({name: getattr(row, name) for name in changed})
    return {name: {"from": before[name], "to": value} for name, value in plain_fields(changed).items()}


def _without_nones(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}
