"""Real texts for the token estimate, from Debian 12's packages. No package is in both sets."""

import base64
import html
import json
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CACHE = Path.home() / ".cache/messages-gateway/corpus"
SAMPLE_CHARACTERS = 3_000
SAMPLES_PER_SOURCE = 50
FILES_PER_SOURCE = 300


class Source(NamedTuple):
    kind: str
    package: str
    files: str
    # Much of a "translated" manual is still in English: keep the paragraphs that match this.
    paragraphs: str = ""
    compact: bool = False


PORTUGUESE, JAPANESE, KOREAN = r"[ãõçéê]", r"[ぁ-ん]", r"[가-힣]"
CHINESE, RUSSIAN, NOT_ASCII = r"[一-龥]", r"[а-я]", r"[À-\u1fff]"
GREEK, OTHER_SCRIPT = r"[α-ω]", r"[\u0370-\u1dff]"

# Each language's code in the packages, and what shows that a paragraph is in it.
LATIN = {
    "German": ("de", NOT_ASCII),
    "French": ("fr", NOT_ASCII),
    "Spanish": ("es", NOT_ASCII),
    "Italian": ("it", r"\b(?:di|che|per)\b"),
    "Dutch": ("nl", r"\b(?:het|een|van)\b"),
    "Swedish": ("sv", NOT_ASCII),
    "Czech": ("cs", NOT_ASCII),
    "Indonesian": ("id", r"\b(?:yang|dan|untuk)\b"),
    "Vietnamese": ("vi", NOT_ASCII),
}
WITH_A_TUTOR = {"Polish": "pl", "Hungarian": "hu", "Turkish": "tr"}
# For these there are only programs' messages.
SCRIPTS = {"Hebrew": "he", "Arabic": "ar", "Persian": "fa", "Armenian": "hy", "Georgian": "ka"}
SCRIPTS |= {"Hindi": "hi", "Bengali": "bn", "Tamil": "ta", "Telugu": "te"}
SCRIPTS |= {"Malayalam": "ml", "Thai": "th"}

FITTING = [
    Source("English", "debian-handbook", "en-US/*.html"),
    Source("English", "gnome-user-docs", "C/*/*.page"),
    Source("English", "debian-reference-en", "*.en.html"),
    Source("Portuguese", "debian-handbook", "pt-BR/*.html", PORTUGUESE),
    Source("Portuguese", "gnome-user-docs", "pt_BR/*/*.page", PORTUGUESE),
    Source("Portuguese", "debian-reference-pt", "*.pt.html", PORTUGUESE),
    Source("Japanese", "debian-handbook", "ja-JP/*.html", JAPANESE),
    Source("Japanese", "gnome-user-docs", "ja/*/*.page", JAPANESE),
    Source("Japanese", "debian-reference-ja", "*.ja.html", JAPANESE),
    Source("Korean", "gnome-user-docs", "ko/*/*.page", KOREAN),
    Source("Korean", "libreoffice-help-ko", "ko/text/**/*.html", KOREAN),
    Source("Chinese", "debian-handbook", "zh-CN/*.html", CHINESE),
    Source("Russian", "debian-handbook", "ru-RU/*.html", RUSSIAN),
    Source("Russian", "fortunes-ru", "ru/[a-z]*[a-su-z]"),
    Source("English", "fortunes-min", "[a-z]*[es]"),
    Source("English", "fortune-anarchism", "anarchism"),
    Source("Arabic", "debian-handbook", "ar-MA/*.html", NOT_ASCII),
    Source("Turkish", "debian-handbook", "tr-TR/*.html", NOT_ASCII),
    Source("Punjabi", "libgtk-3-common", "pa/*/*.mo", OTHER_SCRIPT),
    Source("Greek", "gnome-user-docs", "el/*/*.page", GREEK),
    Source("German", "debian-handbook", "de-DE/*.html", NOT_ASCII),
    *(Source(name, "gnome-user-docs", f"{code}/*/*.page", sign) for name, (code, sign) in LATIN.items()),
    *(Source(name, "gnome-user-docs", f"{code}/*/*.page", NOT_ASCII) for name, code in WITH_A_TUTOR.items()),
    *(Source(name, "libgtk-3-common", f"{code}/*/*.mo", OTHER_SCRIPT) for name, code in SCRIPTS.items()),
    Source("Code", "libpython3.11-stdlib", "*.py"),
    Source("Code", "libc6-dev", "*.h"),
    Source("Code", "webpack", "lib/**/*.js"),
    Source("Code", "librust-serde-json-dev", "*.rs"),
    Source("JSON", "python3-botocore", "*.json"),
    Source("JSON", "python3-botocore", "*.json", compact=True),
    Source("JSON", "iso-codes", "*.json"),
    Source("JSON", "webpack", "*.json"),
    Source("JSON", "webpack", "*.json", compact=True),
]

HELD_OUT = [
    Source("English", "debian-faq", "*.en.html"),
    Source("English", "installation-guide-amd64", "en/*.html"),
    Source("English", "fortunes", "science"),
    Source("Code", "python3-django", "*.py"),
    Source("Code", "golang-1.19-src", "net/**/*.go"),
    Source("Code", "node-ajv", "lib/**/*.ts"),
    Source("Code", "npm", "lib/**/*.js"),
    Source("JSON", "npm", "*.json"),
    Source("JSON", "json-schema-test-suite", "*.json"),
    Source("JSON", "json-schema-test-suite", "*.json", compact=True),
    Source("JSON", "node-mdn-browser-compat-data", "*.json", compact=True),
    Source("Portuguese", "debian-faq-pt", "*.html", PORTUGUESE),
    Source("Portuguese", "installation-guide-amd64", "pt/*.html", PORTUGUESE),
    Source("Portuguese", "fortunes-br", "brasil"),
    Source("Japanese", "debian-faq-ja", "*.html", JAPANESE),
    Source("Japanese", "installation-guide-amd64", "ja/*.html", JAPANESE),
    Source("Japanese", "vim-runtime", "tutor.ja.utf-8"),
    Source("Korean", "debian-faq-ko", "*.html", KOREAN),
    Source("Korean", "installation-guide-amd64", "ko/*.html", KOREAN),
    Source("Korean", "vim-runtime", "tutor.ko.utf-8"),
    Source("Chinese", "debian-faq-zh-cn", "*.html", CHINESE),
    Source("Russian", "debian-faq-ru", "*.html", RUSSIAN),
    Source("Greek", "installation-guide-amd64", "el/*.html", NOT_ASCII),
    Source("Ukrainian", "vim-runtime", "tutor.uk.utf-8"),  # fitting on it would spoil Russian
    Source("German", "fortunes-de", "zitate"),
    *(
        Source(name, "installation-guide-amd64", f"{code}/*.html", sign)
        for name, (code, sign) in LATIN.items()
    ),
    *(Source(name, "vim-runtime", f"tutor.{code}.utf-8") for name, code in WITH_A_TUTOR.items()),
    *(Source(name, "python3-django", f"{code}/*/*.mo", OTHER_SCRIPT) for name, code in SCRIPTS.items()),
]


def samples(source: Source) -> list[str]:
    files = sorted(file for file in _unpacked(source.package).rglob(source.files) if file.is_file())
    # Only the start of each file, unless there are few, so that no one file is most of a source.
    share = max(2 * SAMPLE_CHARACTERS, SAMPLE_CHARACTERS * SAMPLES_PER_SOURCE // len(files))
    text = "\n".join(_text(file, source)[:share] for file in _spread(files, FILES_PER_SOURCE))
    starts = range(0, len(text) - SAMPLE_CHARACTERS, SAMPLE_CHARACTERS)
    return _spread([text[start : start + SAMPLE_CHARACTERS] for start in starts], SAMPLES_PER_SOURCE)


def generated(seed: int) -> Iterator[tuple[str, list[str]]]:
    """What tools print and manuals do not."""
    chance = random.Random(seed)
    makers = {
        "base64": lambda: base64.b64encode(chance.randbytes(57)).decode(),
        "hexadecimal": lambda: chance.randbytes(20).hex(),
        "numbers": lambda: ",".join(str(round(chance.uniform(0, 9_999), n)) for n in range(4)),
        "emoji": lambda: " ".join(chr(chance.randrange(0x1F600, 0x1F650)) for _ in range(5)),
    }
    for kind, line in makers.items():
        yield kind, ["\n".join(line() for _ in range(40)) for _ in range(10)]


def _unpacked(package: str) -> Path:
    folder = CACHE / package
    if not (folder / "usr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "--extract", next(folder.glob("*.deb")), folder], check=True)
    return folder


def _text(file: Path, source: Source) -> str:
    text = file.read_text(errors="ignore")
    if source.compact:
        return json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))
    if file.suffix == ".mo":
        messages = re.split(r"[\x00-\x09]", text)
        return "\n".join(each for each in messages if len(each) > 20 and re.search(source.paragraphs, each))
    if file.suffix not in (".html", ".page"):
        return text
    marked_up = re.findall(r'(?s)<p\b[^>]*>(.*?)</p>|<div class="para">(.*?)</div>', text)
    paragraphs = (" ".join(html.unescape(re.sub(r"<[^>]*>", "", a + b)).split()) for a, b in marked_up)
    return "\n\n".join(line for line in paragraphs if line and re.search(source.paragraphs, line))


def _spread(items: list, most: int) -> list:
    return items if len(items) <= most else [items[n * len(items) // most] for n in range(most)]
