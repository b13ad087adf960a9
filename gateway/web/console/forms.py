"""Reads the console's forms, and sends them back when they are not acted on.

The rules for their values are in gateway.accounts.schemas.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flask import Response, request

from gateway.errors import InvalidFields, InvalidRequest, NotFound
from gateway.money import check_unambiguous
from gateway.web.console.figures import field_text
from gateway.web.console.pages import Console

_SHOWN = "shown_"  # with a field's name: what it held when its page was loaded


@dataclass(frozen=True, slots=True)
class ReturnedForm:
    """A form to be shown again, as it was typed."""

    typed: Mapping[str, str] = field(default_factory=dict)
    message: str = ""
    field_problems: Mapping[str, list[str]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    status: int = 200

    @property
    def name(self) -> str | None:
        return self.typed.get("form")

    @property
    def confirmation(self) -> str:
        return _digest(self.warnings)

    def value(self, name: str, stored: object) -> tuple[str, str]:
        """What a field holds, and what the operator last saw in it. One left alone shows what is stored."""
        typed, shown = self.typed.get(name, ""), self.typed.get(_SHOWN + name, "")
        return (field_text(stored),) * 2 if typed == shown else (typed, shown)


class Unconfirmed(Exception):
    def __init__(self, warnings: Sequence[str]) -> None:
        self.warnings = warnings


class Submission:
    def __init__(self, typed: Mapping[str, str]) -> None:
        self.typed = dict(typed)

    @property
    def idempotency_key(self) -> str:
        """The same when a page sends the same values again: on a double click, a reload or a retry."""
        sent = {name: value for name, value in self.typed.items() if name not in ("token", "confirmation")}
        return _digest(sorted(sent.items()))

    def values(self, *names: str) -> dict[str, Any]:
        """These fields as Administration takes them."""
        return {name: _value(name, self.typed.get(name, "").strip()) for name in names}

    def edits(self, stored: Mapping[str, object]) -> dict[str, Any]:
        """Only the fields that the operator changed, so that an old tab undoes nobody's work."""
        edited, conflicts = [], {}
        for name, now in ((name, field_text(value)) for name, value in stored.items()):
            typed, shown = self.typed.get(name, now).strip(), self.typed.get(_SHOWN + name, now)
            if typed in (shown, now):
                continue
            edited.append(name)
            if shown != now:
                self.typed[_SHOWN + name] = now
                conflicts[name] = [
                    f"It has been changed to {now or 'blank'} in the meantime. Save again to replace that."
                ]
        if conflicts:
            raise InvalidFields(conflicts)
        return self.values(*edited)

    def confirm(self, warnings: Sequence[str]) -> None:
        """Go on only if there are none, or the operator has seen these very ones."""
        if warnings and self.typed.get("confirmation") != _digest(warnings):
            raise Unconfirmed(warnings)


def handle_forms(
    console: Console, show: Callable[[ReturnedForm], Response], **actions: Callable[[Submission], Response]
) -> Response:
    """Shows a page, or acts on one of its forms. `actions` has a function for each form's name."""
    if request.method != "POST":
        message = "Nothing was changed, because your session had ended. Check the form and send it again."
        return show(ReturnedForm(console.draft(), message))
    form = Submission(request.form)
    if not (action := actions.get(form.typed.get("form", ""))):
        raise NotFound("There is no such form.")
    try:
        return action(form)
    except Unconfirmed as doubt:
        return show(ReturnedForm(form.typed, "Nothing has been changed yet.", warnings=doubt.warnings))
    except InvalidFields as error:
        problems = {path.partition(".")[0]: messages for path, messages in error.fields.items()}
        message = "Nothing was changed. See the marked fields."
        return show(ReturnedForm(form.typed, message, problems, status=400))
    except InvalidRequest as error:
        return show(ReturnedForm(form.typed, f"Nothing was changed. {error.message}", status=400))


def _value(name: str, typed: str) -> Any:
    if not typed:
        return "" if name in ("name", "note") else None
    if name == "models":
        if not (patterns := re.findall(r"[^,;\s]+", typed)):
            raise InvalidFields({name: ["Name a model, or leave this blank for all."]})
        return patterns
    if name in ("amount", "monthly_budget"):
        try:
            check_unambiguous(typed)
        except ValueError as error:
            raise InvalidFields({name: [f"{error}."]}) from None
    return typed


def _digest(values: Sequence[object]) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
