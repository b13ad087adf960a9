"""Secrets that no name announces, but that stand where only a secret would, such as in a URL."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gateway.privacy import emails
from gateway.privacy.allowance import Spend
from gateway.privacy.credentials import (
    Promise,
    is_secret,
    is_stand_in,
    is_wording,
    looks_generated,
    looks_random,
    price_of,
)
from gateway.privacy.folding import LINE_MARGIN
from gateway.privacy.rule import Span


def _is_password(value: str) -> bool:
    return is_secret(value, Promise.PASSWORD)


def _is_token(value: str) -> bool:
    return is_secret(value, Promise.TOKEN)


def _is_credential(value: str) -> bool:
    return not is_stand_in(value) and (_is_token(value) or (len(value) >= 8 and not is_wording(value)))


_ARGUMENT = r"""(?:'([^'\n\x1e]{1,256})'|\\?"([^"\n\x1e]{1,256}?)\\?"|((?!-)(?:[^\s\0"'`\\]|\\(?!"))++))"""
# A command may also be written as a list of strings.
_GAP = rf"[ ]++(?:\\[ \r]*+\n{LINE_MARGIN}\s*+)?"
_OPTIONS = rf"""[\\"',]{{0,3}}+(?:{_GAP}[^\s|;&]{{1,120}}+){{0,12}}?{_GAP}\\?["']?"""
_PARAMETER = r"(?:\{[^{}\n]{0,200}+\}|[^,(){}\n]{1,200}+), ?"
_GO_ADDRESS = r"@(?:(?:tcp|unix)\(|/\w)"  # as Go's MySQL driver takes it
_IN_URL = r"""[^\s\0/"'`<>]"""
_JOIN = r"""[\\"'\x1e\]]{0,4}[ \t\0]*+(?::|=>?|,)?[ \t\0]*+[\\"'`\x1e\[]{0,4}"""
_SECRET_IN_JSON = r'kind\\?["\x1e]: ?\\?["\x1e]Secret\b'
_DATA_IN_JSON = r'data(?<![a-z]data)\\?["\x1e]: ?\{([^{}]*+)\}'
_NEXT_LINE = rf"[ \r]*+\n{LINE_MARGIN}[ ]*+"
_INDENTED_LINE = rf"\n{LINE_MARGIN}\+?[ ][ ][^\n\x1e]*+"


class Place(NamedTuple):
    sign: str  # RE2. It must also match the text as it is written inside JSON.
    pattern: str  # its last matching group is the value
    accepts: Callable[[str], bool] = _is_password
    each: str = ""  # if given, the value is a list, and this pattern finds its secrets
    hint: str = ""  # as in MaskingRule

    def find(self, text: str, spend: Spend) -> Iterator[Span]:
        spend(2 + len(text) * 0.015)
        if _OPTIONS in self.pattern:  # it reads far ahead from each command's name
            spend(5 + 4 * sum(text.count(word) for word in re.findall(r"[a-z]{3,}", self.sign)))
        for match in re.finditer(self.pattern, text):
            span = match.span(match.lastindex or 0)
            for found in re.compile(self.each).finditer(text, *span) if self.each else (match,):
                spend(price_of(value := found[group := found.lastindex or 0]))
                if self.accepts(value):
                    spend(3)
                    yield found.span(group)


PLACES = (
    # A password may hold an @ or a slash that nobody escaped. A port is no password.
    Place(
        r"://[^\s/]*:\S+@",
        rf"""://[^\s/:"'`<>]{{0,128}}+:(?!\d+[/?])({_IN_URL}{{1,512}}|[^\s\0@:"'`<>]{{1,128}}+)@(?=[\w\[${{/<%?:])""",
        lambda value: (
            (_is_password(value) and "]" not in value[-1])
            or (value.isalnum() and value.lower() != "x" * len(value))
        ),
        hint=emails.HINT,
    ),
    Place(
        r"://[\w-]+(?::x-oauth-basic|:)?@",
        r"://([\w-]{16,256}+)(?::x-oauth-basic|:)?@",
        looks_generated,
        hint=emails.HINT,
    ),
    Place(
        r"\w:[^\s:@]+@[\w.-]+:\d\d",
        r"""[=\s"'\x1e](?!sips?:|mailto:)[\w.-]++:([^\s:@/"']{3,128}+)@(?!sha\d)[\w.-]++:\d{2,5}\b""",
        hint=emails.HINT,
    ),
    Place(_GO_ADDRESS, rf":(?<=\w:)(?!//)([^\s:\"'`]{{1,128}}){_GO_ADDRESS}"),
    Place(r"[?&](?:code|appid|ticket)=", r"[?&](?:code|appid|ticket)=([\w./+=?-]{16,})", looks_generated),
    Place("jdbc:oracle", r"jdbc:oracle:\w+:\w+/([^\s@]{1,128})@"),
    Place(
        r"hooks\.slack\.com|/api/webhooks|\.webhook\.office\.com|hooks\.zapier\.com|telegram\.org/bot",
        r"(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|\.webhook\.office\.com/\w+/"
        r"|hooks\.zapier\.com/hooks/catch/|telegram\.org/bot(?=\d))([\w/@:-]{12,})",
        _is_credential,
    ),
    Place(
        "uthorization|UTHORIZATION",
        rf"(?:uthorization|UTHORIZATION)(?![\w.-]|::){_JOIN}(?:[A-Za-z-]{{3,16}} +|(?<![,\s].)(?<!, ))"
        r"(?![a-z_]+=)([\w.~+/=:|-]{6,})(?![\w(\[])",
        lambda value: _is_credential(value) and (looks_generated(value) or "." not in value),
    ),
    Place("(?:[Bb]earer|Basic) ", r"(?:[Bb]earer|Basic) +([\w.~+/=|-]{12,})", looks_generated),
    Place(
        r"(?i:cookie)[^=\n]*=| -b [\\\"']",
        rf"""(?:(?:[Cc]ookie|COOKIE)s?(?![\w.-]){_JOIN}(?:value{_JOIN})?| -b ["'])"""
        r"""([\w.-]{1,80}=[^\n\x1e'`]*)""",
        _is_token,
        each=r"""(?i)(?<!expires)(?<!domain)(?<!path)(?<!max-age)(?<!samesite)=\\?"?([^\s\0;"\\,]+)""",
        hint="(?i:cookie)| -b ",
    ),
    # curl's cookie jar
    Place(r"(?:TRUE|FALSE)(?:\t|\\+t)\d", r"E\t\d++\t\S++\t([^\s\0]++)", _is_token),
    # An object that holds secrets under any names.
    Place(
        r"""(?i:secret|credential|password|token|key|cookie)s[\\"']* ?[:=] ?\{""",
        r"[sS](?i:(?<=secrets)|(?<=credentials)|(?<=passwords)|(?<=tokens)|(?<=[i_]keys)|(?<=cookies))"
        r"""["\x1e']? ?[:=] ?\{([^{}]{1,2000}+)\}""",
        lambda value: looks_generated(value, 16) and _is_token(value),
        each=r"""[:=] ?["'\x1e]([^\s"'\x1e]++)""",
    ),
    Place(
        r"curl |http ", rf"""(?:curl|http){_OPTIONS}(?:-u|--user|-a)[ =]?["']?[^\s:]{{0,80}}:([^\s\0"'`]+)"""
    ),
    Place("mysql|mariadb|7za? ", rf"(?:mysql|mariadb|7z)\w{{0,8}}{_OPTIONS}-p{_ARGUMENT}"),
    Place(
        r"sshpass |login -|login \S+ -|mongo\w* |redis-cli|sqlcmd |ldap[sam][edo]"
        "|mosquitto_|ipmitool |zip -|openssl enc|snmp[gsw]",
        rf"(?:sshpass +-p|(?:(?:docker|podman|az|oc|registry) login|mongo(?:sh|dump|restore)?){_OPTIONS}-p"
        rf"|redis-cli{_OPTIONS}-a|(?:sqlcmd|mosquitto_[ps]ub|ipmitool|zip){_OPTIONS}-P"
        rf"|openssl enc{_OPTIONS}-k(?= )|snmp(?:get|set|walk){_OPTIONS}-c"
        rf"|ldap(?:search|add|modify){_OPTIONS}-w)"
        rf"""(?:\\?["'],)? ?{_ARGUMENT}""",
    ),
    # Commands that take a password after the user's name.
    Place(
        "htpasswd -|rabbitmqctl |sqlplus |chpasswd|net user |smbclient |vault login | pass:|community ",
        rf"(?:htpasswd -\w*b\w* \S+|rabbitmqctl (?:add_user|change_password)|net user)"
        rf" \S+ (?!/){_ARGUMENT}"
        rf"|(?:smbclient{_OPTIONS}-U ?[\w.\\-]++%|vault login (?!\w+=)|-pass\w* pass:"
        rf"|(?:snmp-server |r[ow])community ){_ARGUMENT}"
        r"""|sqlplus (?:-\w )?\w+/([^\s@"']+)"""
        r"""|echo [\\"']*[\w.-]+:([^\s"'\\]+)[\\"']* ?\| ?(?:sudo )?chpasswd""",
    ),
    Place("gh secret set", rf"gh secret set{_OPTIONS}(?:-b|--body)[ =]{_ARGUMENT}"),
    Place(
        "(?i:identified |set password for)",
        r"(?:(?:IDENTIFIED|identified) (?i:(?:with \w+ )?by)|SET PASSWORD FOR \S{1,200}+ =)"
        rf" (?:{_ARGUMENT}(?<=['\"])|(?<=IDENTIFIED BY )([^\s;]++)(?=;))",
    ),
    Place(
        r"(?i:auth)[ =]*\([\\\"']|\.login\(|Credentials?\(",
        r"""(?:auth ?= ?|Auth|\.login|Credentials?)\((?:["'][^"'\n]{1,80}["']|\w++), ?"""
        r"""["']([^"'\n\x1e]+)["']\)""",
    ),
    # Calls that take a password after an address and a user's name, or a key after what it signs.
    Place(
        r"mysqli|mysql_connect|PDO\(|getConnection\(|jwt\.",
        rf"(?:(?:mysqli|mysqli?_connect|PDO|getConnection)\({_PARAMETER}|jwt\.(?:sign|verify|encode|decode)\()"
        rf"""{_PARAMETER}\\?["']([^"'\\\n\x1e]+)\\?["']""",
    ),
    # Functions that hash a password, or encrypt with one.
    Place(
        r"(?i:crypt|hashpw|checkpw|password(?:_hash|_verify|\.equals)?|\.hash(?:sync)?|md5|sha\d*)"
        r"\((?:[b ]?[\\'\"]|\w+, ?')",
        r"(?i)(?=[abcghmop])(?:(?:\bcrypt|hashpw|checkpw|\b(?:make_|old_|hash_?)password"
        r"|password(?:_hash|_verify|\.equals)|bcrypt\.hash(?:sync)?"
        r"|password\W{1,4}(?:md5|sha\d*|password))\([b ]?"
        rf"|(?:aes|pgp_sym)_(?:en|de)crypt\({_PARAMETER})(?=['\"]){_ARGUMENT}",
    ),
    # A comparison, or a browser test that fills in a form.
    Place(
        r"""(?i:(?:\.equals\(|["'] ===? |["'], )[\w.]{0,20}password)|\.(?:type|fill|send_?[kK]eys)\(""",
        r"""(?:(?<=Equals\()"([^"\n\x1e]{3,128}+)", |["']([^\s"'\x1e]{3,128}+)["'](?:\.equals\(| ===? ))"""
        r"[\w.]{0,20}(?i:password)(?:\(\))?[):\s]"
        r"""|[Pp]assword[\]"']{1,3}\)+\.(?:type|fill|send_?[kK]eys)\(["']([^"'\n\x1e]{3,128}+)""",
        hint=r"(?i:password)",
    ),
    # A value that stands before its name, as in the `env` list of a Kubernetes container.
    Place(
        r"""(?:name|key)[\\"']*[:=] ?[\\"']*[\w.-]*(?i:pass|pw|secret|token|key)""",
        r"""value["\x1e]?[:=] ?"""
        r"""(?:["'\x1e]([^"'\n\x1e]{1,512}+)["'\x1e]"""
        r"""|([^\s"'\x1e](?:(?!value[:=])[^\r\n,]){0,200}+))"""
        rf""",?[ \r]*+(?:\n{LINE_MARGIN}\+?[ \t]*+)?"""
        r"""["\x1e]?(?:name|key)["\x1e]?[:=] ?["'\x1e]?[\w.-]{0,80}"""
        r"(?:(?i:pass(?:word|wd|phrase)|_pass|_pwd?|secret|api_?key)|_TOKEN|_KEY)(?![\w.-])",
        hint=r"""value[\\"']*[:=]""",
    ),
    # Lists of passwords that look like code: a tuple, and YAML's list without quotes.
    Place(
        r"(?i:passwords)(?: = [({]|: \[\w)",
        r"(?:PASSWORDS|[Pp]asswords)(?: = [({](?=['\"])|: \[(?=\w))([^\n\x1e:(){}\[\]]{1,2000}+)[)}\]]",
        each=r"""'([^']*)'|"([^"]*)"|([^\s,'"]+)""",
    ),
    # Redis's access rules
    Place(
        r"(?i:setuser )|user \S+ (?:on|off|reset|[>~+-])",
        r"(?:SETUSER|setuser|user(?=(?: \S{1,256}+){1,8}? (?:on|off) |(?: \S{1,256}+){1,8}? [+-]@))"
        r"((?: [^\s\x1e]{1,256}+){2,40})",
        each=r""" \\?["']?[>#]([^\s\0"']+)(?<!\\)""",
        hint="(?i:user) ",
    ),
    # A PIN has four digits or more, which the number of a chip's pin has not.
    Place(
        r"(?i:pin(?:[ _-]?(?:code|number))?)\W+\d{4}|PIN is \d",
        r"(?:[Pp](?<![A-Za-z].)(?:in|IN)|P(?<=[a-z].)(?:in|IN))(?i:[ _-]?(?:code|number))?"
        rf"(?: is |>|{_JOIN})(?<!pin )(\d{{4,12}})(?![\w-]|\.\d)",
        bool,
    ),
    # The words from which a wallet's keys are made.
    Place(
        "(?i:mnemonic|(?:seed|recovery|backup|wallet)[ _-]?(?:phrase|words|seed))",
        rf"(?i:mnemonic|(?:seed|recovery|backup|wallet)[ _-]?(?:phrase|words|seed))\w{{0,20}}+{_JOIN}"
        rf"""[(|>-]{{0,2}}(?:{_NEXT_LINE})?["']?((?:[a-z]{{3,8}}+(?:{_NEXT_LINE}| )){{11,23}}[a-z]{{3,8}})"""
        r"(?![\w:=])",
        lambda words: not {"the", "and", "for"} & set(words.split()),  # which are not on BIP 39's list
        each="[a-z]+(?: [a-z]+)*",
    ),
    # Erlang's cookie admits a node to its cluster.
    Place(
        r"(?i:(?:erlang|release|node)[._-]?cookie)|-setcookie|setcookie,|set_cookie\(node|cookie: :",
        r"(?:(?i:(?:erlang|release|node)[_-]?cookie)(?=\W{0,3}[:=])|-setcookie|setcookie(?=,)"
        rf"""|set_cookie\(node\(\)|cookie: (?=:\\*")){_JOIN}"""
        r"""((?<=["'])[^\n"'\\\x1e]{3,256}+|[^\s\0"'`\\,;)}]{3,256}+)"""
        r"|erlang\.cookie(?s:.{1,80}?)\b([A-Z]{20})\b",
    ),
    # .pgpass
    Place(r":(?:[56]43\d|\*):", r':(?:[56]43\d|\*):[\w*-]+:[\w*.@-]+:([^\s\0*][^\s"]*)(?<!\\)'),
    Place(
        "SecureString|password-stdin|sudo -S",
        rf"ConvertTo-SecureString (?:-String )?{_ARGUMENT}"
        rf"|echo {_ARGUMENT} ?\|(?:[^|\n]{{1,200}}--password-stdin| ?sudo -S)",
    ),
    # A random literal in code or an env file. In data, it is more often a record's id.
    Place(
        r"""(?:(?:\(|= )\\*["']|[A-Z]=\\*["']?)[\w-]{24}""",
        r"""(?:\(|= )["']([\w-]{24,128})["']"""
        r"""|=(?<=[A-Z]{3}=)["']?([\w+/-]{24,128}+=*+)(?=["']?(?:\s|\Z))""",
        looks_random,
        hint=r"\d[A-Zg-z]|[A-Zg-z]\d[a-f]",  # digits among letters, but no hash
    ),
    Place("Digest ", r"""Digest (?:(?!Digest )[^\n]){1,400}?response=\\?"(\w{16,})""", bool),
    # A password's hash, as in .htpasswd, can be cracked.
    Place(
        r"\$(?:2[aby]|apr1|[156y]|argon2i?d?)\$",
        r"\$(?:2[aby]|apr1|[156y]|argon2i?d?)\$[\w./$=,+]{20,}",
        bool,
    ),
    # Each value of a Kubernetes Secret, whatever its name. `kubectl get` prints the data before the kind.
    Place(
        "kind: Secret",
        r"kind: Secret\b(?:(?!kind: )[^\x1e]){0,2000}?(?<![\w-])(?:stringD|d)ata:[ \r]*"
        rf"((?:{_INDENTED_LINE})++)"
        rf"|data:[ \r]*((?:\n{LINE_MARGIN}[ ]+[\w.-]+: [\w+/=]++[ \r]*+){{1,64}}+)"
        rf"\n{LINE_MARGIN} *kind: Secret\b",
        each=rf"""\n{LINE_MARGIN}[^\n:]*: +["']?([^\s"'|>][^\s"']*)""",
    ),
    Place(
        r'kind\\*": ?\\*"Secret',
        rf"{_SECRET_IN_JSON}(?s:(?!kind).){{0,2000}}?{_DATA_IN_JSON}"
        rf"|{_DATA_IN_JSON},(?s:.{{1,100}}?){_SECRET_IN_JSON}",
        each=r': ?\\?["\x1e]([\w+/=]++)',
    ),
)
