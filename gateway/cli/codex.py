"""What Codex needs of a deployment."""

from gateway import jsontext

KEY_VARIABLE = "GATEWAY_API_KEY"


def config(url: str, key: str | None, model: str, window: int | None) -> str:
    """The text of config.toml. Without a key, Codex takes it from its environment."""
    lines = [f"model = {_string(model)}", 'model_provider = "gateway"']
    if window:  # Codex compacts by this figure, and not when a prompt is refused as too long
        lines.append(f"model_context_window = {window}")
    lines += ["", "[model_providers.gateway]", 'name = "gateway"', f"base_url = {_string(f'{url}/v1')}"]
    lines.append('wire_api = "responses"')
    if key:
        lines.append(f"http_headers = {{ Authorization = {_string(f'Bearer {key}')} }}")
    else:
        lines.append(f"env_key = {_string(KEY_VARIABLE)}")
    return "\n".join(lines)


def _string(text: str) -> str:
    """A JSON string is a TOML string, but for this one character."""
    return jsontext.encode(text).decode().replace("\x7f", "\\u007f")
