"""Lets pages from the operator's listed origins call /v1."""

import re
from collections.abc import Sequence

from flask import Flask
from flask_cors import CORS

_EXPOSED = [
    *("request-id", "retry-after", "x-should-retry", "X-Inference-Tokens-Source"),
    *(f"X-Gateway-{name}" for name in ("Model", "Backend", "Helper-Models", "Left-Out", "Masked")),
    *(
        f"anthropic-ratelimit-{kind}-{figure}"
        for kind in ("requests", "tokens")
        for figure in ("limit", "remaining", "reset")
    ),
]


def allow_origins(app: Flask, prefix: str, origins: Sequence[str]) -> None:
    CORS(
        app,
        resources=f"{re.escape(prefix)}/v1/.*",
        origins="*" if "*" in origins else [re.compile(rf"{re.escape(each)}\Z") for each in origins],
        expose_headers=_EXPOSED,
        max_age=600,
        always_send=False,
        intercept_exceptions=False,
    )
