"""Checks what one model can do on one back end."""

import contextlib
import difflib
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from gateway.cli import claude_code
from gateway.cli.checkup.finding import Finding, failed, ok, warning
from gateway.cli.checkup.probe import Probe, ProbeAnswer, ProbeFailure
from gateway.config.settings import NO_RESPONSES
from gateway.conversation.blocks import Tool
from gateway.conversation.request import ToolChoice
from gateway.errors import GatewayError
from gateway.jsontext import compact_object
from gateway.routing.discovery import read_windows

_WEATHER = Tool(
    name="get_weather",
    description=Raw(b'"Get the current weather in a city."'),
    input_schema=Raw(b'{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}'),
)
_ASK_FOR_WEATHER: dict[str, Any] = {
    "prompt": "What is the weather in Paris? Call the get_weather tool.",
    "tools": [_WEATHER],
    "max_tokens": 512,  # some models think first, whatever they are told
}
_TO_ENABLE_TOOLS = {
    "vllm": "Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser.",
    "sglang": "Start SGLang with the model's --tool-call-parser.",
    "llamacpp": "Use a model that is trained for tools, and start llama-server with --jinja.",
}
_TO_WIDEN_WINDOW = {
    "vllm": "vLLM's --max-model-len",
    "sglang": "SGLang's --context-length",
    "llamacpp": "llama-server's --ctx-size",
    "ollama": "OLLAMA_CONTEXT_LENGTH",
}


def check_model(probe: Probe) -> Iterator[Finding]:
    yield from _check_name(probe)
    if isinstance(probe.greeting, ProbeFailure):
        yield probe.greeting.finding("answer", _how_to_get_an_answer(probe.greeting))
        return
    yield _check_answer(probe.greeting)
    streamed = probe.ask("Count from one to five.", max_tokens=16, stream=True)
    yield _check_streaming(streamed)
    yield _check_usage(probe.greeting, streamed)
    yield from _check_tools(probe)
    yield _check_reasoning(probe, probe.greeting)
    yield _check_window(probe)
    yield from _check_price(probe)


def _check_name(probe: Probe) -> Iterator[Finding]:
    name, listing = probe.target.name, probe.upstream.listing
    if listing and not probe.upstream.listed_name(name):
        nearest = ", ".join(difflib.get_close_matches(name, listing, n=3, cutoff=0))
        answers = isinstance(probe.greeting, ProbeAnswer)
        yield (warning if answers else failed)(
            "name",
            f"The back end does not list {name!r}{', so another model may be answering' if answers else ''}.",
            f"Use one of its names, such as {nearest}, in GATEWAY_MODEL or as the model's `name`.",
        )


def _how_to_get_an_answer(failure: ProbeFailure) -> str:
    if failure.status in (404, 405):
        return "Check the model's name, and that the URL is what comes before /chat/completions or /messages."
    if failure.status in (400, 422):
        return "Check the back end's `kind`, and any `body` that is set for it."
    return "See the back end's log. If it is still loading the model, wait."


def _check_answer(greeting: ProbeAnswer) -> Finding:
    if not (greeting.has_text or greeting.has_thinking) and greeting.stop_reason != "max_tokens":
        return warning("answer", "The answer is empty.", "Check the model's chat template at the back end.")
    how = " through Chat Completions, since it has no /responses" if NO_RESPONSES in greeting.refused else ""
    if refused := greeting.refused - {NO_RESPONSES}:
        return ok("answer", f"It answers{how}, once {', '.join(sorted(refused))} is left out.")
    return ok("answer", f"It answers{how}.")


def _check_streaming(streamed: ProbeAnswer | ProbeFailure) -> Finding:
    fix = "Check that the back end, and any proxy before it, passes server-sent events on."
    if isinstance(streamed, ProbeFailure):
        return streamed.finding("streaming", fix)
    if not streamed.streamed:
        return warning("streaming", "It answers a stream request in one piece, so clients wait for it.", fix)
    return ok("streaming", "It streams.")


def _check_usage(whole: ProbeAnswer, streamed: ProbeAnswer | ProbeFailure) -> Finding:
    if whole.usage.estimated:
        fix = "If you charge for this model, use a back end that reports usage."
        return warning("usage", "It reports no token counts, so usage and cost are estimates.", fix)
    if isinstance(streamed, ProbeAnswer) and streamed.usage.estimated:
        fix = "Upgrade it to a release that takes stream_options, and keep that on in its profile."
        return warning("usage", "Its streams report no token counts, so theirs are estimates.", fix)
    return ok("usage", "It reports token counts.")


def _check_tools(probe: Probe) -> Iterator[Finding]:
    fix = _TO_ENABLE_TOOLS.get(
        probe.upstream.backend.profile.kind,
        "Use a model that is trained for tools, and turn tool calling on at the back end.",
    )
    offered = probe.ask(**_ASK_FOR_WEATHER, stream=True)
    if isinstance(offered, ProbeFailure):
        yield offered.finding("tools", fix)
        return
    if offered.call and '"city":' in (compact_object(offered.call.arguments or "") or ""):
        yield ok("tools", "It calls a tool that it is offered.")
    elif offered.call:
        yield warning("tools", "It called the tool, but not with the arguments in its schema.", fix)
    else:
        yield warning("tools", "It did not call a tool that it was asked to use. Agents depend on that.", fix)

    forced = probe.ask(**_ASK_FOR_WEATHER, tool_choice=ToolChoice("tool", _WEATHER.name))
    if isinstance(forced, ProbeFailure) or not forced.call:
        reason = forced.reason if isinstance(forced, ProbeFailure) else "It ended before it made the call."
        yield warning("forced tool", reason, "Check the back end's `kind`, and that it takes a JSON Schema.")
    elif "tool_choice" in forced.refused:
        yield ok("forced tool", "It works at a second try, which the gateway makes as structured output.")
    else:
        yield ok("forced tool", "It calls the tool that tool_choice names.")


def _check_reasoning(probe: Probe, greeting: ProbeAnswer) -> Finding:
    cap = 2048 if probe.target.backend.profile.is_anthropic else 64  # its least budget is 1,024
    answer = probe.ask("What is 17 times 23?", max_tokens=cap, think=True)
    if isinstance(answer, ProbeFailure):
        fix = "Check the back end's `kind`. Claude Code asks for thinking in most of its requests."
        return answer.finding("reasoning", fix)
    if greeting.has_thinking:
        fix = "If the model can do without, set the back end's `kind`, or thinking_off in its profile."
        return warning("reasoning", "It thinks even when a request turns thinking off.", fix)
    if answer.has_thinking:
        return ok("reasoning", "It thinks when asked to, and clients get thinking blocks.")
    if answer.refused - greeting.refused:
        return ok("reasoning", "It refuses reasoning_effort, so the gateway leaves that out.")
    return ok("reasoning", "It takes a request for thinking, but shows none.")


def _check_price(probe: Probe) -> Iterator[Finding]:
    model = probe.target.model
    if not (model.price and probe.target.backend.profile.is_anthropic):
        return
    if missing := [
        name for name in ("cache_write", "cache_write_1h", "search") if getattr(model.price, name) is None
    ]:
        detail = f"It has no price for {', '.join(missing)}, so its cost can fall short of Anthropic's bill."
        yield warning("price", detail, f'Add them to `price` under [models."{model.id}"].')


def _check_window(probe: Probe) -> Finding:
    target, profile = probe.target, probe.upstream.backend.profile
    if profile.truncates_silently:  # only now is the model loaded
        with contextlib.suppress(GatewayError):
            read_windows(target.endpoint)
    reported = probe.upstream.window(target.name)
    window = target.window or reported
    setting = f'`window` under [models."{target.model.id}"] in the GATEWAY_CONFIG file'
    at_backend = _TO_WIDEN_WINDOW.get(profile.kind, "the back end's context length")
    if not window and profile.truncates_silently:
        detail = "Unknown, and this back end silently drops what does not fit (Ollama's default is 4,096)."
        return warning("window", detail, f"Set {at_backend}, and the same figure as {setting}.")
    if not window:
        return ok("window", "Unknown. The back end's own refusal of a long prompt is passed on.")
    if reported and reported < window:
        detail = f"It is configured as {window:,} tokens, but the back end reports {reported:,}."
        return warning("window", detail, f"Lower {setting}, or raise {at_backend}.")
    if problem := claude_code.window_problem(window):
        both = f", and {setting}," if target.model.window else ""
        fix = f"For agents, raise {at_backend}{both} to {claude_code.ROOMY_WINDOW:,} if the model allows it."
        return warning("window", problem, fix)
    return ok("window", f"{window:,} tokens.")
