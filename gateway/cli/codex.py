"""What Codex needs of a deployment."""

import json
from typing import Any

KEY_VARIABLE = "GATEWAY_API_KEY"


def settings(url: str, key: str | None, model: str, window: int | None) -> dict[str, Any]:
    """Without a key, Codex takes it from its environment."""
    provider: dict[str, Any] = {"name": "gateway", "base_url": f"{url}/v1", "wire_api": "responses"}
    provider |= {"http_headers": {"Authorization": f"Bearer {key}"}} if key else {"env_key": KEY_VARIABLE}
    # Codex compacts by the window, and not when a prompt is refused as too long.
    sized = {"model_context_window": window} if window else {}
    return {"model": model, "model_provider": "gateway", **sized, "model_providers": {"gateway": provider}}


def as_toml(table: dict[str, Any], path: tuple[str, ...] = ()) -> str:
    """Its values are written as JSON, which TOML reads alike."""
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
        for name, value in table.items()
        if not isinstance(value, dict)
    ]
    heading = [f"\n[{'.'.join(path)}]\n"] if path and lines else []
    inner = [as_toml(value, (*path, name)) for name, value in table.items() if isinstance(value, dict)]
    return "".join([*heading, *lines, *inner])
