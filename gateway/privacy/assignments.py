"""Secrets that follow their name: in settings files, code, flags, query strings and headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.privacy import folding, nested, yaml_values
from gateway.privacy.allowance import Spend
from gateway.privacy.credentials import (
    FOREIGN,
    STEMS,
    Promise,
    is_camel_case,
    is_secret,
    is_wording,
    looks_generated,
    price_of,
    promise_of,
    speaks_of_secrets,
)
from gateway.privacy.folding import BLANK, LINE_MARGIN, QUOTE, STRING_OPENING
from gateway.privacy.rule import Span, by_initial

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
_BREAK = rf"[ \t\r\0]{{0,80}}+(?:\n{LINE_MARGIN}\+?[\s\0]{{0,80}}+)?"
_KEYWORDS = (
    r"true|false|null|nil|none|undefined|yes|no|on|off|str|string|bytes|int|integer|number|bool|boolean"
    r"|any|object|text|varchar|required|optional|self|this|new|await|function|lambda|not|void|unknown|value"
    r"|empty|auto|default|the|if"
)
_KEYWORD = re.compile(_KEYWORDS, re.IGNORECASE)
_TYPE = r"[\w&'\[\]<>|?. ]{1,40}?"
_VALUE_FIELD = rf"(?:{_QUOTE})?(?:value|default)(?:{_QUOTE})?{_SPACE}[:=]"
_LONGEST_TAIL = 40
# Matched in lower case, from a stem to the start of any value. The last group names the syntax.
_LINK = re.compile(
    rf"""(?:{by_initial(STEMS)})[\w.-]{{0,{_LONGEST_TAIL}}}+(?P<name_end>)(?:(?:
        (?:{_QUOTE})?[ ,{{]{{0,3}}+{_BREAK}(?<![\w.-]){_VALUE_FIELD}(?P<field>)  # name: X, value: …
        | (?:</key>{_BREAK}<string|</name>{_BREAK}<value|(?:{_QUOTE})?(?:[ ][\w:]+="[^"<>]{{0,80}}"){{0,4}})>
          (?:{_BREAK}<value>|<!\[cdata\[|{_BREAK})?
          (?=(?:[^<>]{{0,4096}}+>){{0,2}}+[^<>]{{0,4096}}+<)(?P<element>)
        | (?:{_SPACE}:{_SPACE}{_TYPE}[ ]|[ ]string[ ]|\[\d*\][ ]?)=(?![=>])(?P<typed>)
        | {_QUOTE}[ ]\{{[^{{}}]{{0,400}}?[ ]default{_SPACE}=(?P<variable>)  # Terraform
        | :-(?P<fallback>)
        | (?:{_QUOTE})?[\]}}]?{_SPACE}
          (?:=>|<-|:=|:\*\*|\*\*:|(?<!["'][ ])\|(?=[ ]\S++[ \r]*+(?:[|\n]|\Z))
            |\?=|[=!]==?(?={_SPACE}["'])|=(?!=|>\s)|:(?!:)|：)
          (?:[ ]!!str|[ ]&(?!mut|dyn)[\w-]++(?=[ ]\S)
            |[ ]?\(?(?=[ \r]*+\n){_BREAK}(?=["'\x1e][^\n"'\x1e]++["'\x1e](?![ ]?:)))?(?P<operator>)
        | (?=[ \r]*+\n){_BREAK}-[ ](?P<item>)  # a flag in a YAML list
        | (?:{_QUOTE}{_SPACE},|\(|(?:{_QUOTE}[\])])?[ ](?:\|\||\?\?|or))(?={_SPACE}b?["'\x1e])(?P<argument>)
        | (?:[ ]is:?[ ]|[ \t]|[는은は])(?P<space>)
    ){_SPACE}(?=[^\s=]\S\S|["'`|>\x1e])(?!(?:{_KEYWORDS})(?:[\s,;)]|\Z)))?""",
    re.VERBOSE,
)
_NAME_BACKWARDS = re.compile(r"[\w.-]*")
_QUOTED = re.compile(
    r"""(?:[bruf@NL]{1,2}|\[)?(?:\x1e([^\x1e\n]*+)\x1e|\\{1,7}["']([^"'\n\x1e]*?)\\{1,7}["']|"{3}([^"\n\x1e]+)"{3}"""
    r"""|"((?:[^"\\\n\x1e]++|\\.)*+)"|'((?:[^'\n\x1e]++|'')*+)'|`([^`\n\x1e]*+)`)"""
)
_BLOCK = re.compile(rf"[|>][+-]?[ \r]*\n{LINE_MARGIN}\+?[ \t]+(\S+)[ \r]*(?:\n|\Z)")
_TO_SPACE = re.compile(r"[^\s\0]+")
_IN_A_QUERY = re.compile(r"""[^\s\0&#"'`<>\\)]+""")
_IN_A_CONNECTION_STRING = re.compile(r"""\{[^}\n\x1e]{1,256}+\}|[^\s\0;"'`]+""")
_IN_A_LINE = re.compile(r"""(?:[^\s\0"'`\\&,;<]++|\\(?!["'\\])|[&,;](?![\w-]+[=:])|<(?!/))+""")
_IN_AN_ELEMENT = re.compile(rf"\s*+((?:(?!\]\]>)[^<\n\x1e])+?){_BREAK}(?:\]\]>)?</")
_PHRASE = re.compile(r"[^\n\r\x1e#]*[^\s#]")
_OPENS_A_LINE = re.compile(
    rf"{STRING_OPENING}{LINE_MARGIN}\+?(?P<indent>[ \t\0+<>#-]*+)(?:(?:export|set|ENV|ARG) )?"
)
_ENDS_A_LINE = re.compile(r"[ \t\0]*(?:[\r\n\x1e#]|\Z)")
_CODE = re.compile(
    r"[!&*@$:~\\-]{0,2}(?:[A-Za-z_][\w$]*+(?:\??\.|->|::|!\.|:(?=\w+\(|[A-Z][a-z])))*+"
    r"(?P<last>[A-Za-z_][\w$]*+)?(?P<rest>!?[(\[<{].*|[!?,;:)\]}]*)"
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot|apikey) +")
_NETRC_OR_DOCKERFILE = re.compile(r"(?:\b(?:login|machine)\s+\S+\s+|\bENV )\Z")
_DIRECTIVES = ("password", "requirepass", "masterauth", "rootpw", "bindpw", "auth_pass")
_TAKES_A_NAME = re.compile(r"(?i)(?:define|env|get|set|put|add|property|config|fetch)\w*\([^\w\[]{1,3}\Z")
_TAKES_A_SECRET = re.compile(r"(?i)(?:set|with)_?[a-z_]+|password")
_FOLLOWS_A_SETTING = re.compile(r"=(?<=\w=)[\w.-]+ \Z")  # host=db user=shop password=…
_NEXT_SETTING = re.compile(r"[a-z_]+=")  # password= user=
_SIZED_TYPE = re.compile(r"(?:[iuf]|u?int|float|(?:[A-Z][a-z]+)+[UIF])(?:8|16|24|32|64|128)")
_GO_TYPE = re.compile(r"(?:\[\]|\*)+[A-Za-z.]+\d*")
_MINIFIED = re.compile(r"\A[^;]*+;.*[(=]|\}[})]|\)[;{.]|\A\w[,}][a-z]{3}|this\.")
_FORM = re.compile(r"[\w%.+-]{1,200}+&[a-z_]{3,}=")
_USER_FIELD = re.compile(r"user\w*\W?:")
_APP_PASSWORD = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}(?=[ \r]*(?:\n|\Z))")  # as Google writes them
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]*(?:Str|String|Bytes|Type)")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_DIGIT = re.compile("[0-9]")
_CONTEXT = 80


def find(text: str, spend: Spend) -> Iterator[Span]:
    return nested.find_also_inside(_find, text, spend)


def _find(text: str, spend: Spend) -> Iterator[Span]:
    promises: dict[bytes, Promise] = {}  # by name, whatever its digits
    lower, position, read_to = folding.lower(text), 0, 0
    spend(len(text) * 0.02)
    while link := _LINK.search(lower, position):
        stem, name_end, position = link.start(), link.start("name_end"), link.end()
        rest = yaml_values.REST.match(text, name_end)
        if link.lastgroup == "name_end" and not rest:
            spend(2)
            position = name_end if name_end - stem < _LONGEST_TAIL else stem + 1
            continue
        spend(3.5)
        backwards = _NAME_BACKWARDS.match(text[max(0, stem - 60) : stem][::-1])
        name_start = stem - (backwards.end() if backwards else 0)
        name = text[name_start:name_end]
        if (promise := promises.get(family := name.encode().translate(_ZEROS))) is None:
            spend(3 + len(name) * 0.2)
            promise = promises[family] = promise_of(name)
        if rest and promise and (spans := list(yaml_values.find(text, name, rest, promise, spend))):
            yield from spans
            position = spans[-1][1]
        elif promise and link.lastgroup != "name_end":
            before = text[max(0, name_start - _CONTEXT) : name_start]
            if len(name) < 5 and _promises_more(name.lower(), before.lower()):
                promise = Promise(promise + 1)
            setting = _Setting(before, name, text[name_end:position], link.lastgroup or "", promise)
            span = setting.value_at(text, position)
            price = 2 + price_of(text[position : span[1] if span else setting.read_to])
            spend(price * 2 if setting.is_doubtful else price)
            if span:
                spend(2)  # what is taken has been through every test
                yield span
                position = span[1]
                continue
            if stem < read_to:  # in a run such as key:key:key:…, each name would read all the rest again
                position = max(position, setting.read_to - _CONTEXT)
            read_to = setting.read_to
        if link.lastgroup == "space":
            position = name_end


def _promises_more(name: str, before: str) -> bool:
    """Whether the words before a vague name make it a secret's."""
    if name == "key":
        return before.endswith(("api ", "secret ", "access ", "?", "&")) or "jwt" in before[-32:]
    return name == "pass" and "user" in before and bool(_USER_FIELD.search(before))


@dataclass(slots=True)
class _Setting:
    """A secret's name, and how it is joined to what follows."""

    before: str
    name: str
    link: str
    syntax: str
    promise: Promise
    read_to: int = 0  # the end of a value without quotes
    is_doubtful: bool = False  # whether such a value had to be told from code and prose

    def value_at(self, text: str, at: int) -> Span | None:
        if self.syntax == "item" and self.name[0] != "-":
            return None
        if "|" in self.link.replace("||", ""):
            if "|" in text[at : at + _CONTEXT].partition("\n")[0]:
                self.promise = min(self.promise, Promise.TOKEN)  # a table's row as often describes a setting
            elif not self._line():  # a union of types, rather than a field of psql's expanded output
                return None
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
            is_tag = self.syntax == "space" and text[at] == "`"  # of a field in Go
            is_pieced = text.startswith(" +", quoted.end()) and len(value) < 6
            if is_tag or is_pieced or ("f" in text[at:start] and "{" in value):
                return None
            # In `"password=" + x + "&"`, the quote ends the string that holds the name.
            is_closing = (
                value[:1] in " ,)+;:" and self.before.count(text[at]) % 2 == 1 and text[at] not in self.link
            )
            return (start, end) if not is_closing and self._is_literal_secret(value) else None
        return None if self.syntax in ("typed", "argument") else self._bare_value_at(text, at)

    def _line(self) -> re.Match[str] | None:
        """What stands before the name, if that opens its line."""
        start = max(self.before.rfind("\n"), self.before.rfind(QUOTE)) + 1
        return _OPENS_A_LINE.fullmatch(self.before, start)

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
                is_its_name = letters in named and value not in ("password", "secret")
                if value.isupper() or not value.isascii() or is_its_name:
                    return False
        return is_secret(value, self.promise)

    def _bare_value_at(self, text: str, at: int) -> Span | None:
        before, line = self.before, self._line()
        is_tight = self.link.strip(BLANK) == "="
        in_query = is_tight and before.endswith(("?", "&", "&amp;"))
        in_connection = is_tight and not line and before.endswith((";", "; "))
        extent = _TO_SPACE if line and '"' not in line[0] else _IN_A_LINE
        if in_query or in_connection:
            extent = _IN_A_QUERY if in_query else _IN_A_CONNECTION_STRING
        elif is_tight and self.name.islower() and _FORM.match(text, at):
            extent = _IN_A_QUERY
        elif line and ("phrase" in self.name.lower() or (self._is_property(line) and "=" in self.link)):
            extent = _PHRASE
        elif line and _APP_PASSWORD.match(text, at):
            extent = _APP_PASSWORD
        if scheme := _SCHEME.match(text, at):
            at = scheme.end()
        if not (match := extent.match(text, at, at + 8192)):
            return None
        written, self.read_to = match[0], match.end()
        is_variable = is_tight and self.name.isupper()
        if line and is_variable and self.name.endswith("_TOKEN"):
            self.promise = Promise.PASSWORD
        is_exact = (line and is_variable and not (line["indent"] and written[-1] == ",")) or in_connection
        value = written if is_exact else written.rstrip(",;.:)]}")
        if len(value) < 3 or _KEYWORD.fullmatch(value) or not is_secret(value, self.promise):
            return None

        self.is_doubtful = not (is_exact or in_query)
        if self.link.endswith("= ") and self.link[0] == "=" and _NEXT_SETTING.match(value):
            return None
        if self.link == ":" and ":" in value:  # one of many fields, as in a list of ciphers
            return None
        if ":" in self.link and (text.startswith(" = ", match.end()) or _SIZED_TYPE.fullmatch(value)):
            return None  # a type
        ends_line = value == written and bool(_ENDS_A_LINE.match(text, match.end()))
        if self.syntax == "space":
            opens_line = line is not None and "#" not in line["indent"]
            is_found = self._is_given_after_a_space(value, written, opens_line, ends_line)
        elif in_query or in_connection or self.syntax == "fallback":
            is_found = True
        elif self.link == ":" and before.endswith("${"):  # Spring's fallback
            is_found = value[0].isalnum()
        elif is_tight and self.name[0] == "-":
            is_found = not (value.isupper() and is_wording(value))  # --password=PASSWORD is a help text
        elif is_variable and value == written:
            is_found = not (written[-1] in ")],(" and _is_code(written))
        elif _is_code(written) or (not line and _MINIFIED.search(value)):
            is_found = False
        elif line and ends_line:
            is_found = self._is_a_setting(value, line)
        else:
            is_listed = is_tight and value == written and _has_a_neighbour(before, text, match.end())
            is_found = is_listed or self.syntax == "field" or not _could_be_a_name(value)
        return (at, at + len(value)) if is_found else None

    def _is_given_after_a_space(self, value: str, written: str, opens_line: bool, ends_line: bool) -> bool:
        is_option, is_password = self.name[0] == "-", self.promise is Promise.PASSWORD
        if (is_option and value[0] in "-[<") or _GO_TYPE.fullmatch(value):
            return False
        if ends_line and ((is_option and not value.isupper()) or (opens_line and self.name in _DIRECTIVES)):
            return True
        if _NETRC_OR_DOCKERFILE.search(self.before):
            return True
        is_directive = is_option or (opens_line and ends_line and self.name.islower())
        is_chosen = _DIGIT.search(value) if is_directive else "is" in self.link and value[-1].isdigit()
        if is_password and is_chosen and len(value) > 5:
            return True
        is_setting = "=" in value.rstrip("=")
        return looks_generated(value, 8 if is_password else 16) and not is_setting and not _is_code(written)

    def _is_a_setting(self, value: str, line: re.Match[str]) -> bool:
        """For a line of its own, on which a word is a value in a settings file and a variable in code."""
        if not _could_be_a_name(value) or self._is_property(line):
            return True
        if ":" in self.link and self.name.isupper():  # an environment in YAML
            return not (_TYPE_NAME.fullmatch(value) or (value.isupper() and "_" in value))
        is_indented = bool(line["indent"].strip(BLANK))
        is_statement = "=" in self.link and (is_indented or self.name.startswith(("self.", "this.")))
        is_type = ":" in self.link and value[0].isupper() and value.isalpha()
        is_in_an_object = is_indented and self.before[: line.start()].rstrip().endswith((",", "{"))
        is_compound = "_" in value or not (value.islower() or _DIGIT.search(value))
        is_variable = is_compound and (value.isupper() or speaks_of_secrets(value))
        return not (is_statement or is_type or is_in_an_object or is_variable)

    def _is_property(self, line: re.Match[str]) -> bool:
        """As in a Java properties file. Code such as `user.password = word` is mostly indented."""
        least_dots = 2 if self.link == " = " else 1
        return self.name.count(".") >= least_dots and not line["indent"].strip(BLANK)


def _has_a_neighbour(before: str, text: str, end: int) -> bool:
    return bool(_NEXT_SETTING.match(text, end + 1) or _FOLLOWS_A_SETTING.search(before))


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
    if (rest := code["rest"].removeprefix("!"))[:1] in ("(", "[", "<", "{"):
        has_words = not last or is_wording(last) or is_wording(rest[1:])
        return has_words or not (written[-1].isalnum() and looks_generated(written))
    path = written[: code.end("last")] if last else written
    parts = re.split(r"\W+", path)
    is_chosen = len(parts) < 3 and path[-1].isdigit() and path[0] != "_"  # summer.2024
    is_random = any(map(looks_generated, parts)) and not (is_wording(last) and speaks_of_secrets(last))
    return path != last and not (is_random or is_chosen)
