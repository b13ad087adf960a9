"""A Flask app whose own users can call the Messages API at /llm. docs/flask.md shows how to run it."""

from typing import Any

from flask import Flask, request

from gateway import Gateway, usage_recorded

TEAMS = {"demo-token": "research"}  # stands in for your table of users

app = Flask(__name__)


@app.get("/")
def home() -> str:
    return "Your app, as it was.\n"


def team_of_request() -> str | None:
    """None leaves the request to the gateway's own keys."""
    return TEAMS.get(request.headers.get("x-api-key", ""))


gateway = Gateway(authenticate=team_of_request)
gateway.init_app(app, url_prefix="/llm")


@usage_recorded.connect_via(gateway)
def note_usage(sender: Gateway, record: dict[str, Any]) -> None:
    print(f"{record['organisation']} used {record['output_tokens']} output tokens", flush=True)
