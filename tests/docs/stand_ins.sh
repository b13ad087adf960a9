# Bash reads this before each of the manual's shell blocks. tests/live runs the real agents.

make() { # the real Makefile, with the environment taken as installed
    [[ $* == run ]]
    command make --file "$CLONE/Makefile" --old-file .venv/installed run
}

claude() { # one request, with the settings that Claude Code would read
    curl -s "$ANTHROPIC_BASE_URL/v1/messages" -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" \
        -d '{"model": "'"$ANTHROPIC_MODEL"'", "messages": [{"role": "user", "content": "Hello"}]}'
}

codex() { # likewise, for `codex --profile NAME`
    python - ~/.codex/"$2".config.toml <<'END'
import sys, tomllib, requests

settings = tomllib.load(open(sys.argv[1], "rb"))
provider = settings["model_providers"][settings["model_provider"]]
body = {"model": settings["model"], "input": "Hello"}
reply = requests.post(provider["base_url"] + "/responses", json=body, headers=provider["http_headers"])
print(reply.text)
reply.raise_for_status()
END
}
