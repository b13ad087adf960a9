"""Reads tool calls in the markup of each model family, as a server without the right parser leaves them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.relay.rules import model_json
from gateway.relay.rules.calls import arguments

_SPACE = re.compile(r"\s*")
_WORD = re.compile(r"""[^\s<>"'\[{]{0,200}""")
_LABEL = re.compile(r"[^<>\n]{0,300}")
_ATTRIBUTE = re.compile(r"""\b(name|string)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_PADDING = re.compile(r"\A\r?\n|\r?\n\Z")
_ARGUMENT_FIELDS = ("arguments", "parameters", "args", "input")


class Unfinished(Exception):
    """It may yet become a call."""


class NotMarkup(Exception):
    """It is not a call, whatever follows."""


class WrittenCall(NamedTuple):
    name: str
    arguments: str | dict[str, "TagValue"]  # JSON, or the values of a tag form


class TagValue(NamedTuple):
    text: str
    is_string: bool | None = None  # where the markup says


class Reader:
    """Raises the same at the same place for a text and for any longer one, but for `Unfinished`."""

    def __init__(self, text: str, at: int) -> None:
        self.text, self.at = text, at
        self.is_in_call = False  # past the point where prose that mentions a marker would have failed

    def next_calls(self) -> list[WrittenCall] | None:
        """The calls of the next marker, which may be none. None at the end of the text."""
        checkpoint()
        self.is_in_call = False
        self.match(_SPACE)
        if self.at == len(self.text):
            return None
        form = _FORMS.get(self.expect(*_FORMS, *_CLOSERS))
        return form(self) if form else []

    def match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        assert found
        self.at = found.end()
        return found[0]

    def peek(self) -> str:
        self.match(_SPACE)
        if self.at == len(self.text):
            raise Unfinished
        return self.text[self.at]

    def accept(self, *marks: str) -> str:
        self.peek()
        ahead = self.text[self.at : self.at + 64]
        for mark in marks:
            if ahead.startswith(mark):
                self.at += len(mark)
                return mark
        if any(mark.startswith(ahead) for mark in marks):
            raise Unfinished
        return ""

    def expect(self, *marks: str) -> str:
        checkpoint()
        if not (mark := self.accept(*marks)):
            raise NotMarkup
        return mark

    def word(self, pattern: re.Pattern[str] = _WORD) -> str:
        self.peek()
        word = self.match(pattern)
        if self.at == len(self.text):
            raise Unfinished
        return word.strip()

    def json(self) -> tuple[Any, str]:
        """A value, and its text."""
        self.peek()
        self.is_in_call, start = True, self.at
        try:
            value, self.at = model_json.value_at(self.text, start)
        except model_json.CutOff:
            raise Unfinished from None
        except ValueError:
            raise NotMarkup from None
        return value, self.text[start : self.at]

    def object(self) -> str:
        if self.peek() not in '{"':
            raise NotMarkup
        return _object(self.json()[1])

    def raw(self, closer: str, *followers: str) -> str:
        """A tag's value. It may hold its own closing tag, so it ends at one that the markup goes on from."""
        self.is_in_call, start = True, self.at
        while (end := self.text.find(closer, self.at)) >= 0:
            checkpoint()
            self.at = end + len(closer)
            if self.accept(*followers):
                self.at = end + len(closer)
                value = self.text[start:end]
                if any(f"\n{each}" in value for each in followers[:1]):
                    raise NotMarkup  # a tag was left open, and this value has swallowed the next
                return _PADDING.sub("", value)
        raise Unfinished


def _object(text: str) -> str:
    if not model_json.is_object(found := arguments.read([text]) or "{}"):
        raise NotMarkup
    return found


def _json_calls(reader: Reader) -> list[WrittenCall]:
    """`{"name": …, "arguments": {…}}`, or several of them, in a list or in a row."""
    is_list, calls = reader.accept("["), []
    while True:
        calls.append(_json_call(reader))
        if is_list:
            if reader.expect(",", "]") == "]":
                return calls
            continue
        reader.match(_SPACE)
        if not reader.text.startswith((";", ",", "{"), reader.at):
            return calls
        reader.accept(";", ",")


def _json_call(reader: Reader) -> WrittenCall:
    reader.expect("{")
    members: dict[str, tuple[Any, str]] = {}
    while not members or reader.expect(",", "}") == ",":
        if reader.peek() != '"':
            raise NotMarkup
        key = reader.json()[0]
        reader.expect(":")
        members[key] = reader.json()
    name = members.pop("name", (None,))[0]
    given = [members.pop(field)[1] for field in _ARGUMENT_FIELDS if field in members]
    if not isinstance(name, str) or len(given) > 1 or members.keys() - {"id", "type"}:
        raise NotMarkup
    return WrittenCall(name, _object(given[0]) if given else "{}")


def _tool_call(reader: Reader) -> list[WrittenCall]:
    """Hermes has JSON in this tag, Qwen3-Coder a function element, and GLM a name and pairs of tags."""
    if (first := reader.peek()) in "{[":
        return _json_calls(reader)
    if first == "<":
        return []
    name, values = reader.word(), {}
    while reader.expect("<arg_key>", "</tool_call>") == "<arg_key>":
        reader.is_in_call, key = True, reader.word(_LABEL)
        reader.expect("</arg_key>")
        reader.expect("<arg_value>")
        values[key] = TagValue(reader.raw("</arg_value>", "<arg_key>", "</tool_call>"))
    return [WrittenCall(name, values)]


def _function(reader: Reader) -> list[WrittenCall]:
    """Qwen3-Coder's parameters, or Llama's JSON."""
    name, values = reader.word(), {}
    reader.expect(">")
    if reader.peek() == "{":
        call = WrittenCall(name, reader.object())
        reader.expect("</function>")
        return [call]
    while reader.expect("<parameter=", "</function>") == "<parameter=":
        reader.is_in_call, key = True, reader.word(_LABEL)
        reader.expect(">")
        values[key] = TagValue(reader.raw("</parameter>", "<parameter=", "</function>"))
    return [WrittenCall(name, values)]


def _invoke(prefix: str) -> Callable[[Reader], list[WrittenCall]]:
    """MiniMax, and DeepSeek with its prefix."""
    parameter, closer = f"<{prefix}parameter ", f"</{prefix}invoke>"

    def read(reader: Reader) -> list[WrittenCall]:
        name, values = _attributes(reader)["name"], {}
        while reader.expect(parameter, closer) == parameter:
            reader.is_in_call, given = True, _attributes(reader)
            text = reader.raw(f"</{prefix}parameter>", parameter, closer)
            values[given["name"]] = TagValue(
                text, {"true": True, "false": False}.get(given.get("string", ""))
            )
        return [WrittenCall(name, values)]

    return read


def _attributes(reader: Reader) -> dict[str, str]:
    given = {name: "".join(value) for name, *value in _ATTRIBUTE.findall(reader.word(_LABEL))}
    reader.expect(">")
    if "name" not in given:
        raise NotMarkup
    return given


def _kimi(reader: Reader) -> list[WrittenCall]:
    name = reader.word()
    reader.expect("<|tool_call_argument_begin|>")
    return [WrittenCall(name, reader.object())]


def _deepseek_3(reader: Reader) -> list[WrittenCall]:
    name = reader.word()
    reader.expect("<｜tool▁sep｜>")
    if name != "function" or reader.peek() == "{":
        return [WrittenCall(name, reader.object())]
    name = reader.word()  # before 3.1, the type came first and the arguments were fenced
    reader.expect("```json")
    call = WrittenCall(name, reader.object())
    reader.expect("```")
    return [call]


def _mistral(reader: Reader) -> list[WrittenCall]:
    if reader.peek() in "[{":
        return _json_calls(reader)
    name = reader.word()
    if reader.accept("[CALL_ID]"):
        reader.word()
    reader.accept("[ARGS]")
    return [WrittenCall(name, reader.object())]


def _harmony(reader: Reader) -> list[WrittenCall]:
    """gpt-oss names the recipient before the channel or after it."""
    words: list[str] = []
    while (mark := reader.accept("<|channel|>", "<|constrain|>", "<|message|>")) != "<|message|>":
        words.append(word := mark or reader.word())
        if len(words) > 8 or not (mark or word.startswith("to=") or word in _HARMONY_WORDS):
            raise NotMarkup
    if len(names := {word for word in words if word.startswith("to=")}) != 1:
        raise NotMarkup
    return [WrittenCall(names.pop(), reader.object())]


def _wrapper(reader: Reader) -> list[WrittenCall]:
    reader.peek()  # something must follow
    return []


_HARMONY_WORDS = ("commentary", "analysis", "json", "code")
_WRAPPERS = ("minimax:tool_call", "function_calls", "｜DSML｜function_calls", "｜DSML｜tool_calls")
_FORMS: dict[str, Callable[[Reader], list[WrittenCall]]] = {
    "<tool_call>": _tool_call,
    "<function=": _function,
    "<invoke ": _invoke(""),
    "<｜DSML｜invoke ": _invoke("｜DSML｜"),
    "<|tool_calls_section_begin|>": _wrapper,
    "<|tool_call_begin|>": _kimi,
    "<｜tool▁calls▁begin｜>": _wrapper,
    "<｜tool▁call▁begin｜>": _deepseek_3,
    "[TOOL_CALLS]": _mistral,
    "<|python_tag|>": _json_calls,
    "<|tool_call|>": _json_calls,  # Granite 3
    "<|start|>assistant": _harmony,
    "<|channel|>": _harmony,
} | {f"<{name}>": _wrapper for name in _WRAPPERS}
_CLOSERS = (
    *(f"</{name}>" for name in (*_WRAPPERS, "tool_call", "s")),
    *("<|tool_call_end|>", "<|tool_calls_section_end|>", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"),
    *("<|call|>", "<|end|>", "<|eom_id|>", "<|eot_id|>", "<|im_end|>", "<｜end▁of▁sentence｜>"),
)
OPENERS = tuple(_FORMS)


def as_json(values: dict[str, TagValue], may_be_null: Callable[[str], bool]) -> str:
    """Values are strings unless the markup says otherwise. The schema takes the quotes off later."""
    members = []
    for key, (text, is_string) in values.items():
        checkpoint()
        is_bare = is_string is False or (is_string is None and text == "null" and may_be_null(key))
        try:
            model_json.whole_value(text if is_bare else "")
        except ValueError:
            text = jsontext.encode(text).decode()
        members.append(f"{jsontext.encode(key).decode()}:{text}")
    return "{" + ",".join(members) + "}"
