"""Secrets that follow their name: in settings files, code, flags, query strings and headers."""

import re
import string
from collections.abc import Iterator

from gateway.privacy import folding
from gateway.privacy.allowance import Spend
from gateway.privacy.credentials import KEYWORDS, NAME_ENDING, STEMS, STRONG_STEMS, Promise, promise_of
from gateway.privacy.folding import LINE_MARGIN
from gateway.privacy.rule import Span, by_initial, near
from gateway.privacy.setting import BREAK, CONTEXT, Setting

# RE2. A backslash is there for escapes, and for the quotes of JSON inside JSON.
SIGN = (
    rf"(?i:{NAME_ENDING})(?:[\"'`\x1e\]}} \t]*(?:[:=：>\x00\x1b|]|\[\d*\]|<-|\*\*:|\?=|\\[^n])"
    r"|[\"'\x1e][ )]*(?:,|\||\?|or|[\w:]+=|\{))"
    rf"|(?i:(?:{STRONG_STEMS}|_pass|_pw)[\w.-]*|[\w-]key|api key)(?:[\r\n</]|\\n|[({{][\\\"'b])"
    rf"|(?i:(?:{STRONG_STEMS}|[\w-]key|api key)(?:ord|d|rase)?"
    r"|(?:[_.-]|re|db|er|ey)(?:pass|pwd?|psk|auth)|[td]pw)[ \t는은は]"
)

_SPACE = r"[ \t\0]*+"
_QUOTE = r"""(?:\\{0,7}["'`\x1e])"""
# A word of a tool's syntax, a URL or a path. Any other word shows that it is prose.
_AFTER_A_PASSWORD = r"account|machine|login|macdef|role|privilege|[a-z]++(?:://|[./@]\w)"
_TYPE = r"[\w&'\[\]<>|?. ]{1,40}?"
# Matched in lower case, from a stem to the start of any value. The last group names the syntax.
_LINK = re.compile(
    rf"""(?>{NAME_ENDING.replace("*", "{0,40}")})(?![\w.-])(?P<name_end>)(?:
      ["']?:(?:[ ]++[|>][+\d-]{{0,2}})?(?:[ ]++\#.{{0,200}}+)?[ \r]*+
        (?=\n(?!{LINE_MARGIN}\+?\s*+(?:value:|["'\x1e])))(?P<below>)
      | (?:
        {_QUOTE}?(?:[ ,{{]{{0,3}}+|:[ ]?\{{|:(?=[ \r]*+\n)){BREAK}  # name: X, value: …
          (?:(?:\#.{{0,200}}+|{_QUOTE}?type\W{{1,4}}\w++\W{{0,2}}){BREAK})?
          (?<![\w.-]){_QUOTE}?(?:(?:parameter|android:)?value|default|content(?==)){_QUOTE}?{_SPACE}[:=](?P<field>)
        | (?:</[\w-]{{0,9}}(?:key|name)>{BREAK}<[\w-]{{0,9}}(?:string|value)
          |{_QUOTE}?(?:[ ][\w:]+="[^"<>]{{0,80}}"){{0,4}})>
          (?:{BREAK}<value>|<!\[cdata\[|{BREAK})?
          (?=(?:[^<>]{{0,4096}}+>){{0,2}}+[^<>]{{0,4096}}+<)(?P<element>)
        | (?:{_SPACE}:{_SPACE}{_TYPE}[ ]|(?:[ ]as)?[ ]string[ ]|\[\d*\][ ]?|[ ]\{{[ a-z;]{{4,24}}\}}[ ])
          =(?![=>])(?P<typed>)
        | {_QUOTE}[ ]\{{[^{{}}]{{0,400}}?[ ]default{_SPACE}=(?P<variable>)  # Terraform
        | :-(?P<fallback>)
        | {_QUOTE}?[\]}}]?{_SPACE}
          (?:=>|<-|:=|:\*\*|\*\*:|(?<!["'][ ])\|(?=[ ]\S++[ \r]*+(?:[|\n]|\Z))
            |\?=|[=!]==?(?={_SPACE}["'])|=(?!=[=\s]|>\s)|:(?!:)|：)
          (?:[ ]!!str|[ ]&(?!mut|dyn)[\w-]++(?=[ ]\S)
            |[ ]?\(?(?=[ \r]*+\n){BREAK}(?=["'\x1e][^\n"'\x1e]++["'\x1e](?![ ]?:)))?(?P<operator>)
        | (?=[ \r]*+\n){BREAK}-[ ](?P<item>)  # a flag in a YAML list
        | (?:{_QUOTE}{_SPACE},|[({{]|(?:{_QUOTE}[\])])?[ ](?:\|\||\?\?|or))
          (?={_SPACE}b?["'\x1e])(?P<argument>)
        | (?:[ ](?:for|of)(?:[ ][^\s:]{{1,40}}+){{1,3}}?(?:[ ]is|:)[ ]|[ ]is:?[ ]|[ ][0-9]:?[ ]
          |[ \t]|[는은は])
          (?![a-z]{{1,12}}+[,.]?[ ](?!{_AFTER_A_PASSWORD})[a-z(])(?P<space>)
      ){_SPACE}(?=\S\S\S|["'`\x1e]|\{{\{{|\w\w?[ ]\w)(?!(?:{KEYWORDS})(?:[\r\n,;)]|\Z))
    )""",
    re.VERBOSE,
)
_STEM = re.compile(by_initial(STEMS.replace("psk", "psk(?!ey)")))  # mapsKey
_IN_A_NAME = string.ascii_letters + string.digits + "_.-"
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def find(text: str, spend: Spend) -> Iterator[Span]:
    promises: dict[bytes, Promise] = {}  # by name, whatever its digits
    lower, position, read_to = folding.lower(text), 0, 0
    for stem in near(SIGN, _STEM, lower, spend):
        if (start := stem.start()) < position:
            continue
        if not (link := _LINK.match(lower, start)):
            spend(2.2)
            continue
        spend(5)
        name_end, position, syntax = link.start("name_end"), link.end(), link.lastgroup or ""
        before = text[max(0, start - CONTEXT) : start].rstrip(_IN_A_NAME)
        name = text[max(0, start - CONTEXT) + len(before) : name_end]
        if (promise := promises.get(family := name.encode().translate(_ZEROS))) is None:
            spend(3 + len(name) * 0.2)
            promise = promises[family] = promise_of(name)
        if promise:
            setting = Setting(text, position, before, name, text[name_end:position], syntax, promise, spend)
            if spans := setting.values():
                yield from spans
                position = position if syntax == "below" else spans[0][1]
                continue
            if start < read_to:  # in a run such as key:key:key:…, each name would read all the rest again
                position = max(position, setting.read_to - CONTEXT)
            read_to = setting.read_to
        if syntax == "space":
            position = name_end
