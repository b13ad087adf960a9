"""Accuracy and speed of masking.

python -m bench.masking                      everything, with false alarms on the standard library
python -m bench.masking alarms DIR --show    what is masked in the source files under DIR
"""

import argparse
import base64
import json
import random
import string
import sysconfig
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec
import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cnpj, cpf
from stdnum.jp import in_ as my_number
from stdnum.kr import rrn

from gateway.apis.chat.layout import LAYOUT
from gateway.privacy import KINDS, Masker
from gateway.privacy.finder import LOOKALIKE, Finder
from gateway.privacy.rulebook import Rulebook

MASKER = Masker(b"benchmark")
STANDARD_LIBRARY = Path(sysconfig.get_paths()["stdlib"])
SOURCE_SUFFIXES = {".py", ".js", ".ts", ".h", ".c", ".go", ".rs", ".pm"}
MIB = 2**20
FULL_WIDTH = {narrow: narrow + 0xFEE0 for narrow in map(ord, string.digits + "-+()")}
SETTINGS = (
    "{}",
    "Please use {}, thanks.",
    "It was {}.",
    'value = "{}"',
    "    17\t{}\n    18\t",
    "Ana,{},2024-05-01",
    "| 7 | {} | open |",
    "고객 정보는 {}입니다",
    "お客様の情報は{}です。",
    "O dado é {}; obrigado",
    '{{"log": "first\\n{}\\tsecond"}}',
    '{{"html": "\\u003c{}\\u003e"}}',
)


class Identifiers:
    """Generates valid identifiers. Each method returns a label (empty if none is needed) and a value."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def pick(self, *choices: Any) -> Any:
        return self.rng.choice(choices)

    def text(self, alphabet: str, length: int) -> str:
        return "".join(self.rng.choices(alphabet, k=length))

    def digits(self, length: int) -> str:
        return self.text(string.digits, length)

    def spelt(self, formatted: str, *labels: str) -> tuple[str, str]:
        bare = "".join(filter(str.isdigit, formatted))
        return self.pick(("", formatted), ("", formatted), (self.pick(*labels), bare))

    def email(self) -> tuple[str, str]:
        name = self.pick("ana", "j.smith", "o'neil", "joão.silva", "min_jun", "Taro-Y", "dev+ci")
        host = self.pick("gmail.com", "163.com", "uol.com.br", "mail.corp.co.jp", "a-b.dev", "Lab.studio")
        return "", f"{name}{self.digits(self.pick(0, 2, 4))}@{host}"

    def phone(self) -> tuple[str, str]:
        home = self.pick("US", "BR", "KR", "JP", None)
        region = home or self.pick("GB", "DE", "FR", "IN", "CN", "AU", "MX", "NG", "ES", "SG")
        line = self.pick(phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE)
        example = phonenumbers.example_number_for_type(region, line)
        assert example
        stem = f"+{example.country_code}{str(example.national_number)[:-6]}"
        while not phonenumbers.is_valid_number(number := phonenumbers.parse(stem + self.digits(6))):
            pass
        formats = phonenumbers.PhoneNumberFormat
        if home and self.pick(True, True, False):
            national = phonenumbers.format_number(number, formats.NATIONAL)
            return self.spelt(national, "Phone: ", "전화번호 ", "電話番号：", "celular ")
        return "", phonenumbers.format_number(number, self.pick(formats.E164, formats.INTERNATIONAL))

    def card(self) -> tuple[str, str]:
        prefix = self.pick("4", "51", "55", "2221", "34", "37", "6011", "3528", "62")
        sizes = (4, 6, 5) if prefix in ("34", "37") else (4, 4, 4, 4)
        number = prefix + self.digits(sum(sizes) - len(prefix) - 1)
        figures = iter(number + luhn.calc_check_digit(number))
        return "", self.pick("", " ", "-").join("".join(islice(figures, size)) for size in sizes)

    def iban(self) -> tuple[str, str]:
        country, bank, length = self.pick(
            ("DE", "", 18), ("GB", "NWBK", 14), ("FR", "", 23), ("NL", "ABNA", 10), ("NO", "", 11)
        )
        account = bank + self.digits(length)
        number = country + iban.calc_check_digits(f"{country}00{account}") + account
        return "", self.pick(number, iban.format(number))

    def cpf(self) -> tuple[str, str]:
        stem = self.digits(9)
        number = next(filter(cpf.is_valid, (f"{stem}{check:02}" for check in range(100))))
        return self.spelt(cpf.format(number), "CPF ", "cpf=")

    def cnpj(self) -> tuple[str, str]:
        stem = self.digits(8) + "0001"
        return self.spelt(cnpj.format(stem + cnpj.calc_check_digits(stem)), "CNPJ: ")

    def kr_rrn(self) -> tuple[str, str]:
        born = f"{self.digits(2)}{self.rng.randint(1, 12):02}{self.rng.randint(1, 28):02}"
        stem = born + self.pick(*"1234") + self.digits(5)
        return self.spelt(rrn.format(stem + rrn.calc_check_digit(stem)), "주민등록번호: ")

    def jp_my_number(self) -> tuple[str, str]:
        stem = self.digits(11)
        return self.spelt(my_number.format(stem + my_number.calc_check_digit(stem)), "マイナンバーは")

    def us_ssn(self) -> tuple[str, str]:
        number = f"{self.rng.randint(1, 665):03}-{self.rng.randint(1, 99):02}-{self.rng.randint(1, 9999):04}"
        return self.spelt(number, "SSN ", "social security number is ")

    def api_key(self) -> tuple[str, str]:
        plain = string.ascii_letters + string.digits
        prefix, alphabet, length = self.pick(
            ("sk-ant-api03-", plain + "-_", 95),
            ("sk-proj-", plain + "-_", 120),
            ("ghp_", plain, 36),
            ("AKIA", string.ascii_uppercase + "234567", 16),
            ("AIza", plain + "-_", 35),
            ("sk_live_", plain, 24),
            ("hf_", plain, 34),
        )
        return "", prefix + self.text(alphabet, length)

    def private_key(self) -> tuple[str, str]:
        title = self.pick("", "RSA ", "EC ", "OPENSSH ") + "PRIVATE KEY-----"
        body = base64.b64encode(self.rng.randbytes(self.rng.randint(48, 1200))).decode()
        width = self.pick(64, 70)
        lines = [f"-----BEGIN {title}", *(body[at : at + width] for at in range(0, len(body), width))]
        lines += self.pick([f"-----END {title}"], [f"-----END {title}"], [""])
        margin = self.pick("", "{:6}\t", "{:6}→", "    ")
        shown = (margin.format(number) + line for number, line in enumerate(lines, 1))
        return "", self.pick("\n", "\r\n", "\\n").join(shown)


def secret_parts(kind: str, value: str) -> list[str]:
    """The pieces of a value of which none may be left in masked text."""
    if kind != "private_key":
        return [value[:6], value[-6:]]
    lines = value.replace("\\n", "\n").replace("→", " ").splitlines()
    ends = [line.split()[-1] for line in lines if "-----" not in line and line.strip()]
    return [end for end in ends if len(end) > 3]


def conversation(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def recall(samples: int) -> None:
    identifiers = Identifiers(random.Random(1))
    for kind in KINDS:
        hidden = 0
        for _ in range(samples):
            label, value = getattr(identifiers, kind)()
            if not any(map(str.isalpha, value)) and identifiers.rng.random() < 0.15:
                value = value.translate(FULL_WIDTH)
            text = identifiers.pick(*SETTINGS).format(label + value)
            sent = MASKER.begin("bench").mask(conversation(text), LAYOUT)["messages"][0]["content"]
            hidden += not any(part in sent for part in secret_parts(kind, value))
        print(f"recall  {kind:14}{hidden}/{samples}")


def sources(root: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(root.rglob("*")):
        is_installed_there = "site-packages" in path.relative_to(root).parts
        if path.suffix in SOURCE_SUFFIXES and path.is_file() and not is_installed_there:
            yield path, path.read_text(errors="replace")


def alarms(root: Path, show: bool) -> None:
    """Count all that is masked. Which findings are false is for the reader of --show to judge."""
    rulebook, size, found = Rulebook((), {}), 0, Counter[str]()
    for path, text in sources(root):
        size += len(text.encode())
        for start, end, kind, counted in Finder(rulebook).find(text):
            if counted and kind != LOOKALIKE:
                found[kind] += 1
                if show:
                    around = text[max(0, start - 30) : end + 15]
                    print(f"{kind}\t{text[start:end][:80]}\t{path.name}\t{around[:160]!r}")
    print(f"masked in {size / 1e6:.1f} MB under {root}: {dict(found.most_common())}")


def agent_request(write: Callable[[int], str]) -> dict[str, Any]:
    """A coding agent's request after 60 tool calls; `write` makes about so many characters of text."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": write(12_000)},
        {"role": "user", "content": write(50)},
    ]
    for turn in range(60):
        arguments = json.dumps({"path": write(30), "text": write(120)}, ensure_ascii=False)
        call = {
            "id": f"call_{turn}",
            "type": "function",
            "function": {"name": "edit", "arguments": arguments},
        }
        messages.append({"role": "assistant", "content": write(120), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": write(1900)})
    fields = {f"field_{n}": {"type": "string", "description": write(80)} for n in range(6)}
    schema = msgspec.Raw(msgspec.json.encode({"type": "object", "properties": fields}))
    functions = [{"name": f"tool_{n}", "description": write(1400), "parameters": schema} for n in range(24)]
    tools = [{"type": "function", "function": function} for function in functions]
    return {"model": "bench", "messages": messages, "tools": tools}


def writer(pieces: Iterator[str]) -> Callable[[int], str]:
    pending = ""

    def write(length: int) -> str:
        nonlocal pending
        while len(pending) < length:
            pending += next(pieces)
        text, pending = pending[:length], pending[length:]
        return text

    return write


def log_lines(rng: random.Random) -> Iterator[str]:
    for line in count():
        yield (
            f"2025-03-14 09:{line % 60:02}:{rng.randrange(60):02}.{rng.randrange(1000):03} "
            f"10.0.{rng.randrange(256)}.{rng.randrange(256)} ts={1741942800000 + rng.randrange(10**8)} "
            f"trace={rng.randbytes(16).hex()} order={rng.randrange(10**10)} 200 {rng.random():.6f}\n"
        )


def cpu_seconds(body: dict[str, Any]) -> float:
    start = time.thread_time()
    MASKER.begin("bench").mask(body, LAYOUT)
    return time.thread_time() - start


def speed() -> None:
    rng = random.Random(1)
    words = ["def", "return", "the", "file", "error", "값", "résumé", "設定", "\n", "(", ")", '"x"', "42"]
    texts = {
        "words": (rng.choice(words) + " " for _ in count()),
        "source code": (text for _, text in sources(STANDARD_LIBRARY / "asyncio")),
        "logs": log_lines(rng),
    }
    for name, pieces in texts.items():
        body = agent_request(writer(pieces))
        median = sorted(cpu_seconds(body) for _ in range(51))[25]
        print(f"agent request, {name:12}{len(msgspec.json.encode(body)) // 1000} KB  {median * 1000:.2f} ms")

    masking = MASKER.begin("bench")
    masking.mask(conversation("ana@example.com"), LAYOUT)
    feed, tokens = masking.restorer(json=False).feed, rng.choices(words, k=200_000)
    start = time.thread_time()
    for token in tokens:
        feed(token)
    print(f"restoring a token  {(time.thread_time() - start) / len(tokens) * 1e9:.0f} ns")


def longest_stall(body: dict[str, Any]) -> tuple[float, float]:
    """Mask on a thread. Return its CPU time, and the most it used while this thread could not run."""
    spent: list[float] = []
    worker = threading.Thread(target=lambda: spent.append(cpu_seconds(body)))
    stall, last = 0.0, time.process_time()
    worker.start()
    while worker.is_alive():
        time.sleep(0.002)
        now = time.process_time()
        stall, last = max(stall, now - last), now
    return spent[0], stall


def scale(mebibytes: int) -> None:
    rng = random.Random(1)
    texts: dict[str, Callable[[int], str]] = {
        "words": lambda size: "the 設定 of a file\n" * (size // 21),
        "one run of letters": lambda size: "a" * size,
        "one run of digits": lambda size: "7" * size,
        "base64": lambda size: base64.b64encode(rng.randbytes(size * 3 // 4)).decode(),
        "logs": lambda size: "".join(islice(log_lines(rng), size // 125)),
        "all addresses": lambda size: "".join(f"user{n:07}@example.com\n" for n in range(size // 24)),
    }
    cpu_seconds(conversation("ana@example.com"))
    for name, write in texts.items():
        eighth = cpu_seconds(conversation(write(mebibytes * MIB // 8)))
        whole, stall = longest_stall(conversation(write(mebibytes * MIB)))
        print(
            f"{name:20}{mebibytes} MiB {whole:.2f} s, an eighth {eighth:.2f} s, stall {stall * 1000:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=("recall", "alarms", "speed", "scale"))
    parser.add_argument("directory", nargs="?", type=Path, default=STANDARD_LIBRARY)
    parser.add_argument("--show", action="store_true", help="print each finding")
    parser.add_argument("--samples", type=int, default=2000, help="identifiers of each kind")
    parser.add_argument("--mib", type=int, default=32, help="size of the large texts")
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "recall": lambda: recall(options.samples),
        "alarms": lambda: alarms(options.directory, options.show),
        "speed": speed,
        "scale": lambda: scale(options.mib),
    }
    for name, run in parts.items():
        if options.part in (None, name):
            run()


if __name__ == "__main__":
    main()
