"""Secrets that follow their name: in settings files, code, flags, query strings and headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.concurrency.fairness import checkpoint
from gateway.privacy import folding
from gateway.privacy.credentials import (
    FOREIGN,
    STEMS,
    Promise,
    is_camel_case,
    is_secret,
    is_wording,
    looks_generated,
    promise_of,
    speaks_of_secrets,
)
from gateway.privacy.folding import BLANK, LINE_MARGIN, QUOTE
from gateway.privacy.rule import Span

# RE2. A backslash is there for escapes, and for the quotes of JSON inside JSON.
_LONG_STEMS = rf"pass(?:w|ph)|secret|token|credential|[\w-]key|api key|{FOREIGN}"
SIGN = (
    rf"(?i:{STEMS})[\w.-]*(?:[\"'`\x1e\]}} \t]*(?:[:=：>\x1b|]|<-|\*\*:|\?=|\\[^n])"
    r"|[\"'\x1e][ )]*(?:,|\||\?|or|\w+=|\{))"
    rf"|(?i:{_LONG_STEMS}|_pass|_pw)[\w.-]*(?:[\r\n</]|\\n|\([\\\"'b])"
    rf"|(?i:(?:{_LONG_STEMS})(?:ord|d|rase)?|[\w-](?:pass|pw|auth))[ \t는은は]"
)

_SPACE = r"[ \t\0]*+"
_QUOTE = r"""\\{0,7}["'`\x1e]"""
_BREAK = r"[\s\0]{0,80}+(?:\d+[\t→]\s{0,80}+)?"
_KEYWORDS = (
    r"true|false|null|nil|none|undefined|yes|no|on|off|str|string|bytes|int|integer|number|bool|boolean"
    r"|any|object|text|varchar|required|optional|self|this|new|await|function|lambda|not|void|unknown|value"
    r"|empty|auto|default|the|if"
)
_KEYWORD = re.compile(_KEYWORDS, re.IGNORECASE)
_TYPE = r"[\w&'\[\]<>|?. ]{1,40}?"
_VALUE_FIELD = rf"(?:{_QUOTE})?(?:value|default)(?:{_QUOTE})?{_SPACE}[:=]"
# Matched in lower case, from a stem to the start of the value. The last group names the syntax.
_LINK = re.compile(
    rf"""(?:{STEMS})[\w.-]{{0,40}}+(?P<name_end>)(?:
        (?:{_QUOTE})?[ ,{{]{{0,3}}+{_BREAK}(?<![\w.-]){_VALUE_FIELD}(?P<field>)  # name: X, value: …
        | (?:</key>{_BREAK}<string|</name>{_BREAK}<value|["']?(?:[ ][\w:]+="[^"<>]{{0,80}}"){{0,4}})>
          (?:{_BREAK}<value>|<!\[cdata\[|[ \r]*\n{_BREAK})?
          (?=(?:[^<>]{{0,4096}}+>){{0,2}}+[^<>]{{0,4096}}+<)(?P<element>)
        | (?:{_SPACE}:{_SPACE}{_TYPE}[ ]|[ ]string[ ]|\[\d*\][ ]?)=(?!=)(?P<typed>)
        | :-(?P<fallback>)
        | (?:{_QUOTE})?[\]}}]?{_SPACE}
          (?:=>|<-|:=|:\*\*|\*\*:|\|(?=[ ]\S+[ ]+\|)|\?=|[=!]==?(?={_SPACE}["'])|=(?!=)|:(?!:)|：)
          (?:[ ]!!str|[ ]?\(?[ \r]*\n{_BREAK}(?=["'\x1e][^\n"'\x1e]++["'\x1e](?![ ]?:)))?(?P<operator>)
        | [ \r]*\n{_BREAK}-[ ](?P<item>)  # a flag in a YAML list
        | (?:{_QUOTE}{_SPACE},|\(|(?:{_QUOTE}[\])])?[ ](?:\|\||\?\?|or))(?={_SPACE}b?["'\x1e])(?P<argument>)
        | (?:[ ]is:?[ ]|[ \t]|[는은は])(?P<space>)
    ){_SPACE}(?=[^\s=]\S\S|["'`|>\x1e])(?!(?:{_KEYWORDS})(?:[\s,;)]|\Z))""",
    re.VERBOSE,
)
_NAME_BACKWARDS = re.compile(r"[\w.-]*")
_QUOTED = re.compile(
    r"""(?:[bruf@NL]|\[)?(?:\x1e([^\x1e\n]*+)\x1e|\\{1,7}["']([^"'\n\x1e]*?)\\{1,7}["']|"{3}([^"\n\x1e]+)"{3}"""
    r"""|"((?:[^"\\\n\x1e]|\\.)*+)"|'((?:[^'\n\x1e]|'')*+)'|`([^`\n\x1e]*+)`)"""
)
_BLOCK = re.compile(rf"[|>][+-]?[ \r]*\n{LINE_MARGIN}[ \t]+(\S+)[ \r]*(?:\n|\Z)")
_TO_SPACE = re.compile(r"[^\s\0]+")
_IN_A_QUERY = re.compile(r"""[^\s\0&#"'`<>\\)]+""")
_IN_A_CONNECTION_STRING = re.compile(r"""\{[^}\n\x1e]{1,256}+\}|[^\s\0;"'`]+""")
_IN_A_LINE = re.compile(r"""(?:[^\s\0"'`\\&,;<]|\\(?!["'\\])|[&,;](?![\w-]+[=:])|<(?!/))+""")
_IN_AN_ELEMENT = re.compile(rf"\s*+((?:(?!\]\]>)[^<\n\x1e])+?)(?:[ \r]{{0,80}}\n{_BREAK}| ?)(?:\]\]>)?</")
_PHRASE = re.compile(r"[^\n\r\x1e#]*[^\s#]")
_OPENS_A_LINE = re.compile(rf"{LINE_MARGIN}(?P<indent>[ \t\0+<>#-]*+)(?:(?:export|set|ENV|ARG) )?")
_ENDS_A_LINE = re.compile(r"[ \t\0]*(?:[\r\n\x1e#]|\Z)")
_CODE = re.compile(
    r"[!&*@$:~\\-]{0,2}(?:[A-Za-z_][\w$]*+(?:\??\.|->|::|!\.|:(?=\w+\()))*+"
    r"(?P<last>[A-Za-z_][\w$]*+)?(?P<rest>[(\[<{].*|[!?,;:)\]}]*)"
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot|apikey) +")
_NETRC_OR_DOCKERFILE = re.compile(r"(?:\b(?:login|machine)\s+\S+\s+|\bENV )\Z")
_DIRECTIVES = ("password", "requirepass", "masterauth", "rootpw", "bindpw", "auth_pass")
_TAKES_A_NAME = re.compile(r"(?i)(?:define|env|get|set|put|add|property|config|fetch)\w*\(\W{1,3}\Z")
_TAKES_A_SECRET = re.compile(r"(?i)(?:set|with)_?[a-z_]+|password")
_FOLLOWS_A_SETTING = re.compile(r"\w=[\w.-]+ \Z")  # host=db user=shop password=…
_NEXT_SETTING = re.compile(r"[a-z_]+=")  # password= user=
_SIZED_TYPE = re.compile(r"(?:[iuf]|u?int|float|(?:[A-Z][a-z]+)+[UIF])(?:8|16|24|32|64|128)")
_MINIFIED = re.compile(r";.*[(=]|\}[})]|\)[;{.]")
_FORM = re.compile(r"[\w%.+-]{1,200}+&[a-z_]{3,}=")
_CONTEXT = 80


def find(text: str) -> Iterator[Span]:
    lower, position, read_to = folding.lower(text), 0, 0
    while link := _LINK.search(lower, position):
        checkpoint()
        stem, name_end, position = link.start(), link.start("name_end"), link.end()
        backwards = _NAME_BACKWARDS.match(text[max(0, stem - 60) : stem][::-1])
        name_start = stem - (backwards.end() if backwards else 0)
        name = text[name_start:name_end]
        before = text[max(0, name_start - _CONTEXT) : name_start]
        is_api_key = name.lower() == "key" and before.lower().endswith(
            ("api ", "secret ", "access ", "?", "&")
        )
        if promise := Promise.TOKEN if is_api_key else promise_of(name):
            setting = _Setting(before, name, text[name_end:position], link.lastgroup or "", promise)
            if span := setting.value_at(text, position):
                yield span
                position = span[1]
                continue
            if stem < read_to:  # in a run such as key:key:key:…, each name would read all the rest again
                position = max(position, setting.read_to - _CONTEXT)
            read_to = setting.read_to
        if link.lastgroup == "space":
            position = name_end


@dataclass(slots=True)
class _Setting:
    """A secret's name, and how it is joined to what follows."""

    before: str
    name: str
    link: str
    syntax: str
    promise: Promise
    read_to: int = 0  # the end of a value without quotes

    def value_at(self, text: str, at: int) -> Span | None:
        if self.syntax == "item" and self.name[0] != "-":
            return None
        if "|" in self.link.replace("||", ""):  # a row of a table, which as often describes a setting
            self.promise = min(self.promise, Promise.TOKEN)
        if self.syntax == "element":
            if "href=" in self.before.rpartition("<")[2]:  # a link to a page about a secret
                return None
            content = _IN_AN_ELEMENT.match(text, at, at + 4096)
            return content.span(1) if content and self._is_literal_secret(content[1]) else None
        if quoted := _QUOTED.match(text, at) or _BLOCK.match(text, at):
            start, end = quoted.span(quoted.lastindex or 0)
            if scheme := _SCHEME.match(text, start, end):
                start = scheme.end()
            if text[at] == QUOTE and QUOTE not in self.link:  # it ends the string that holds the name
                return None
            value = text[start:end]
            # In `"password=" + x + "&"`, the quote ends the string that holds the name.
            is_closing = (
                value[:1] in " ,)+;:" and self.before.count(text[at]) % 2 == 1 and text[at] not in self.link
            )
            return (start, end) if not is_closing and self._is_literal_secret(value) else None
        return None if self.syntax in ("typed", "argument") else self._bare_value_at(text, at)

    def _is_literal_secret(self, value: str) -> bool:
        last_name = self.name.rpartition(".")[2]
        if self.syntax == "space" and self.name.lower() == "pass":  # the verb
            return False
        if self.syntax == "argument":
            is_flag = (
                self.name[0] == "-"
                and not value.startswith("-")
                and not self.before.endswith(("(", '("', "('"))
            )
            if "," in self.link and not (is_flag or _TAKES_A_NAME.search(self.before)):
                return False
            if "," in self.link and self.promise is not Promise.PASSWORD and not looks_generated(value, 16):
                return False
            if "(" in self.link and not _TAKES_A_SECRET.fullmatch(last_name):
                return False
        if self.promise is Promise.PASSWORD and is_wording(value):
            is_prose = self.syntax == "space" and not (last_name.isupper() or self.name[0] == "-")
            if is_prose or ("=" in self.link and self.link.strip("\"'] ") in ("==", "!=", "===", "!==")):
                return value[-1].isdigit()
            if (value[0].isupper() and " " in value) or _KEYWORD.fullmatch(value):
                return False
            if speaks_of_secrets(value) and (value.isupper() or not value[-1].isdigit()):
                # A constant often holds the name of a field, a variable or a label.
                letters, named = (re.sub(r"[\W_]", "", each.lower()) for each in (value, last_name))
                if value.isupper() or not value.isascii() or (letters in named and value != "password"):
                    return False
        return is_secret(value, self.promise)

    def _bare_value_at(self, text: str, at: int) -> Span | None:
        before = self.before
        line = _OPENS_A_LINE.fullmatch(before, max(before.rfind("\n"), before.rfind(QUOTE)) + 1)
        is_tight = self.link.strip(BLANK) == "="
        in_query = is_tight and before.endswith(("?", "&", "&amp;"))
        in_connection = is_tight and not line and before.endswith((";", "; "))
        extent = _TO_SPACE if line else _IN_A_LINE
        if in_query or in_connection:
            extent = _IN_A_QUERY if in_query else _IN_A_CONNECTION_STRING
        elif is_tight and self.name.islower() and _FORM.match(text, at):
            extent = _IN_A_QUERY
        elif line and "phrase" in self.name.lower():
            extent = _PHRASE
        if scheme := _SCHEME.match(text, at):
            at = scheme.end()
        if not (match := extent.match(text, at, at + 8192)):
            return None
        written, self.read_to = match[0], match.end()
        is_variable = is_tight and self.name.isupper()
        is_exact = (line and is_variable and not (line["indent"] and written[-1] == ",")) or in_connection
        value = written if is_exact else written.rstrip(",;.:)]}")
        if len(value) < 3 or _KEYWORD.fullmatch(value) or not is_secret(value, self.promise):
            return None

        if self.link.endswith("= ") and self.link[0] == "=" and _NEXT_SETTING.match(value):
            return None
        if self.link == ":" and ":" in value:  # one of many fields, as in a list of ciphers
            return None
        if ":" in self.link and (
            text.startswith(" = ", match.end()) or _SIZED_TYPE.fullmatch(value)
        ):  # a type
            return None
        ends_line = value == written and bool(_ENDS_A_LINE.match(text, match.end()))
        if self.syntax == "space":
            opens_line = line is not None and "#" not in line["indent"]
            is_found = self._is_given_after_a_space(value, written, opens_line, ends_line)
        elif in_query or in_connection or self.syntax == "fallback":
            is_found = True
        elif is_tight and self.name[0] == "-":
            is_found = not (value.isupper() and is_wording(value))  # --password=PASSWORD is a help text
        elif is_variable and value == written:
            is_found = not (written[-1] in ")],(" and _is_code(written))
        elif _is_code(written) or (not line and _MINIFIED.search(value)):
            is_found = False
        elif line and ends_line:
            is_found = self._is_a_setting(value, is_indented=bool(line["indent"].strip(BLANK)))
        else:
            is_listed = is_tight and value == written and bool(_FOLLOWS_A_SETTING.search(before))
            is_found = is_listed or self.syntax == "field" or not _could_be_a_name(value)
        return (at, at + len(value)) if is_found else None

    def _is_given_after_a_space(self, value: str, written: str, opens_line: bool, ends_line: bool) -> bool:
        is_option, is_password = self.name[0] == "-", self.promise is Promise.PASSWORD
        if is_option and value[0] in "-[<":
            return False
        if ends_line and ((is_option and not value.isupper()) or (opens_line and self.name in _DIRECTIVES)):
            return True
        if _NETRC_OR_DOCKERFILE.search(self.before):
            return True
        if is_password and (is_option or "is" in self.link) and len(value) > 5 and value[-1].isdigit():
            return True
        is_setting = "=" in value.rstrip("=")
        return looks_generated(value, 8 if is_password else 16) and not is_setting and not _is_code(written)

    def _is_a_setting(self, value: str, is_indented: bool) -> bool:
        """For a line of its own, on which a word is a value in a settings file and a variable in code."""
        if not _could_be_a_name(value):
            return True
        is_statement = "=" in self.link and (is_indented or self.name.startswith(("self.", "this.")))
        is_type = ":" in self.link and value[0].isupper() and value.isalpha()
        is_compound = "_" in value or not (value.islower() or value[-1].isdigit())
        is_variable = is_compound and (value.isupper() or speaks_of_secrets(value))
        return not (is_statement or is_type or is_variable)


def _could_be_a_name(value: str) -> bool:
    if value.isdigit():
        return len(value) < 4
    is_chosen = value[-1].isdigit() and "_" not in value and not speaks_of_secrets(value)  # hunter2
    return is_wording(value.replace("$", "")) and (is_camel_case(value) or not is_chosen)


def _is_code(written: str) -> bool:
    """Whether this is a call, an index or an attribute. A lone word could be either a name or a value."""
    code = _CODE.fullmatch(written)
    if not code:
        return written[0] in "([{/" and not looks_generated(written.strip("([{/"), 16)
    last = code["last"] or ""
    if code["rest"][:1] in ("(", "[", "<", "{"):
        return not (written[-1].isalnum() and last and not is_wording(last) and looks_generated(written))
    path = written[: code.end("last")] if last else written
    parts = re.split(r"\W+", path)
    is_chosen = len(parts) < 3 and path[-1].isdigit() and path[0] != "_"  # summer.2024
    return path != last and not (any(map(looks_generated, parts)) or is_chosen)
