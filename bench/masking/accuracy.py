"""What is masked in generated text and in real files."""

import random
import string
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.masking.identifiers import Identifiers, secret_parts
from gateway.apis.chat.layout import LAYOUT
from gateway.privacy import KINDS, Masker
from gateway.privacy.finder import Finder, slices
from gateway.privacy.memo import Memo
from gateway.privacy.rulebook import Rulebook
from gateway.privacy.search import LOOKALIKE

MASKER = Masker(b"benchmark")
STANDARD_LIBRARY = Path(sysconfig.get_paths()["stdlib"])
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


def conversation(text: object) -> dict[str, Any]:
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
    """Every text file: code, settings and documents."""
    for path in sorted(root.rglob("*")):
        is_installed_there = "site-packages" in path.relative_to(root).parts
        if path.is_file() and not is_installed_there and b"\0" not in (data := path.read_bytes()):
            yield path, data.decode(errors="replace")


def alarms(root: Path, show: bool) -> None:
    """Count all that is masked. Which findings are false is for the reader of --show to judge."""
    rulebook, size, found = Rulebook((), {}), 0, Counter[str]()
    for path, text in sources(root):
        size += len(text.encode())
        for start, end, kind, _, counted, _ in Finder(rulebook, b"", Memo()).find(slices(text)):
            if counted and kind != LOOKALIKE:
                found[kind] += 1
                if show:
                    around = text[max(0, start - 30) : end + 15]
                    print(f"{kind}\t{text[start:end][:80]}\t{path.name}\t{around[:160]!r}")
    print(f"masked in {size / 1e6:.1f} MB under {root}: {dict(found.most_common())}")
