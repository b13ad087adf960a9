"""What detect-secrets and Presidio find in real files, and how much of that masking hides.

Needs `pip install detect-secrets presidio-analyzer`. No language model is used: Presidio's recognizers for
the kinds that we claim are patterns and check digits.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.masking.accuracy import MASKER

_LARGEST = 100_000  # both tools take minutes on a bundled script
_RECOGNIZERS = ("Email", "CreditCard", "Iban", "UsSsn", "Phone")
_LEAST_SCORE = 0.4  # Presidio's score for a valid phone number; its "weak" patterns score less
# Entropy and public addresses are no kinds of ours.
_NOT_CLAIMED = ("Base64HighEntropyString", "HexHighEntropyString", "IPPublicDetector")


def _detect_secrets(path: Path) -> Iterator[tuple[str, str, int]]:
    from detect_secrets.core.scan import scan_file

    for secret in scan_file(str(path)):
        yield secret.type, secret.secret_value, secret.line_number


def _presidio(text: str) -> Iterator[tuple[str, str, int]]:
    from presidio_analyzer import predefined_recognizers

    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if re.search(r"\w@\w|(\d\W?){9}", line)]
    for name in _RECOGNIZERS:
        recognizer = getattr(predefined_recognizers, f"{name}Recognizer")()
        if name == "Email":  # its check would download the list of public suffixes
            recognizer.validate_result = lambda _: None
        for number, line in lines:
            for result in recognizer.analyze(line[:500], recognizer.supported_entities, None):
                if result.score >= _LEAST_SCORE:
                    yield f"Presidio {name}", line[result.start : result.end], number


def opinions(root: Path, show: bool) -> None:
    from detect_secrets.settings import default_settings

    found, hidden = Counter[str](), Counter[str]()
    with default_settings() as settings:
        settings.disable_plugins(*_NOT_CLAIMED)
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        for path in sorted(root.rglob("*")):
            if not path.is_file() or path.stat().st_size > _LARGEST or b"\0" in path.read_bytes():
                continue
            text = path.read_text(errors="replace")
            has_hint = re.search(
                r"(?i)passw|pwd|secret|token|_?key\W{0,3}[:=]|private key|://\S+@|AKIA|eyJ", text
            )
            theirs = [*(_detect_secrets(path) if has_hint else ()), *_presidio(text)]
            if not theirs:
                continue
            before, after = text.split("\n"), MASKER.begin("bench").mask_text(text).split("\n")
            for kind, value, number in theirs:
                # For a private key, detect-secrets reports the header, which stays.
                lines = slice(number - 1, number + 1 if kind == "Private Key" else number)
                written, sent = "\n".join(before[lines]), "\n".join(after[lines])
                is_hidden = (
                    sent != written if kind == "Private Key" else sent.count(value) < written.count(value)
                )
                found[kind] += 1
                hidden[kind] += is_hidden
                if show and not is_hidden:
                    print(f"{kind}\t{value[:60]}\t{path.name}\t{written.strip()[:140]!r}")
    for kind, total in found.most_common():
        print(f"{kind:28}{hidden[kind]} of {total} hidden")
