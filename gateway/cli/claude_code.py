"""What Claude Code needs of a deployment."""

# Its own first request has up to 21,000 tokens.
SMALLEST_WINDOW = 32_768
# Told of a window of 32,768, it compacts again and again, and gives up. Told nothing, it compacts when a
# prompt is refused as too long, and gets through.
ROOMY_WINDOW = 64_000

_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",  # for titles, summaries and other background work
)


def environment(url: str, key: str, model: str, window: int | None) -> dict[str, str]:
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": key}
    variables |= dict.fromkeys(_MODEL_VARIABLES, model)
    # It keeps to the windows that it knows for Anthropic's ids.
    if window and window >= ROOMY_WINDOW and not model.startswith("claude-"):
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(window)
    # Auto mode would otherwise leave its safety check to Anthropic's servers.
    return variables | {"CLAUDE_CODE_AUTO_MODE_SERVER": "0"}


def window_problem(window: int) -> str | None:
    if window < SMALLEST_WINDOW:
        return f"{window:,} tokens is too small for Claude Code, whose own prompt takes 12,000 to 21,000."
    if window < ROOMY_WINDOW:
        return f"{window:,} tokens is tight for Claude Code, which will have to compact often."
    return None
