"""A thinking block's signature, which carries a back end's opaque state to the client and back."""

import base64
from typing import Any

import msgspec

from gateway import jsontext

_PREFIX = "gw1."


class State(msgspec.Struct, omit_defaults=True):
    kind: str = ""  # of the back end that it came from, the only kind that gets it back
    details: list[dict[str, Any]] = msgspec.field(default_factory=list)  # OpenRouter's reasoning_details
    calls: dict[str, Any] = msgspec.field(default_factory=dict)  # Gemini's extra_content, by tool id

    def add_details(self, fragments: list[dict[str, Any]]) -> None:
        """A stream sends each readable detail in pieces; it must go back whole."""
        for fragment in fragments:
            field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(fragment.get("type")))
            last = self.details[-1] if self.details else {}
            same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
            if field and same and not last.get("signature"):
                whole = f"{last.get(field) or ''}{fragment.get(field) or ''}"
                last |= {key: value for key, value in fragment.items() if value} | {field: whole}
            else:
                self.details.append(fragment)


_DECODER = msgspec.json.Decoder(State)


def sign(state: State) -> str:
    """Moves what the state holds into a signature."""
    signed = jsontext.encode(state if state.details or state.calls else State())
    state.details, state.calls = [], {}
    return _PREFIX + base64.urlsafe_b64encode(signed).decode()


def read(signature: str | None, kind: str) -> State:
    """Empty for a signature of Anthropic's, of another kind of back end, or of nobody's."""
    if not signature or not signature.startswith(_PREFIX):
        return State()
    try:
        state = jsontext.decode(base64.urlsafe_b64decode(signature.removeprefix(_PREFIX)), _DECODER)
    except ValueError:
        return State()
    return state if state.kind == kind else State()
