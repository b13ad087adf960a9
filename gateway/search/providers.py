"""The search providers' requests, results and failures."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gateway import jsontext
from gateway.config.settings import Search
from gateway.errors import BackendErrorResponse, GatewayError, Unreachable
from gateway.search.domains import DomainFilter
from gateway.transport.adapter import Adapter, ascii_url
from gateway.transport.call import Call

MOST_RESULTS = 10
_LONGEST_QUERY, _MOST_WORDS = 400, 50  # Brave's limits, and the first is also Tavily's
_LONGEST_TITLE, _LONGEST_URL, _LONGEST_SNIPPET = 300, 2000, 2000
_LARGEST_PAGE = 2 * 2**20
_CONNECT_TIMEOUT, _TIMEOUT = 5, 20  # seconds
_MOST_SITE_TERMS = 5
_TAG = re.compile(r"</?(?:strong|b|em|mark)>")  # how providers mark the words of the query
_HINTS = {
    ("searxng", 403): "Add `json` to search.formats in its settings.yml.",
    ("searxng", 429): "Its limiter takes the gateway for a bot; turn that off for the gateway's address.",
    ("brave", 422): "Check the key.",
    ("tavily", 432): "Its plan is used up.",
    ("tavily", 433): "Its spending limit is reached.",
}


@dataclass(frozen=True, slots=True)
class SearchResult:
    url: str
    title: str
    snippet: str
    page_age: str | None = None


class SearchFailed(Exception):
    """`code` is for the client and the model, as Anthropic names it. The message is for the operator."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class _HttpRequest(NamedTuple):
    target: str
    headers: Mapping[str, str]
    body: bytes | None = None


def _searxng(query: str, domains: DomainFilter, key: str | None) -> _HttpRequest:
    headers = {"authorization": f"Bearer {key}"} if key else {}  # for a proxy in front of it
    return _HttpRequest(f"/search?{urlencode({'q': _with_sites(query, domains), 'format': 'json'})}", headers)


def _brave(query: str, domains: DomainFilter, key: str | None) -> _HttpRequest:
    parameters = {"q": _with_sites(query, domains), "count": 20, "text_decorations": "false"}
    return _HttpRequest(f"/res/v1/web/search?{urlencode(parameters)}", {"x-subscription-token": key or ""})


def _tavily(query: str, domains: DomainFilter, key: str | None) -> _HttpRequest:
    lists = {"include_domains": domains.allowed_hosts[:300], "exclude_domains": domains.blocked_hosts[:150]}
    body = {"query": query, "max_results": MOST_RESULTS} | {
        name: hosts for name, hosts in lists.items() if hosts
    }
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    return _HttpRequest("/search", headers, jsontext.encode(body))


_REQUESTS: dict[str, Callable[[str, DomainFilter, str | None], _HttpRequest]] = {
    "searxng": _searxng,
    "brave": _brave,
    "tavily": _tavily,
}


class SearchProvider:
    def __init__(self, settings: Search) -> None:
        self.price = settings.price
        self._kind, self._key, self._url = settings.kind, settings.key, ascii_url(settings.url).rstrip("/")

    @cached_property
    def _adapter(self) -> Adapter:
        return Adapter(self._url)

    def search(self, query: str, domains: DomainFilter) -> list[SearchResult]:
        """Blocks. The domain lists hold whatever the provider returns. Raises SearchFailed."""
        if _is_too_long(query):
            raise SearchFailed("query_too_long", "The query is too long.")
        if self._kind == "searxng":  # `!` and `:` would choose an engine or a language, or redirect
            query = re.sub(r"(?<!\S)[!:<]+", "", query)
        results = map(_result, self._entries(self._fetch(_REQUESTS[self._kind](query, domains, self._key))))
        by_url = {result.url: result for result in results if result and domains.permits(result.url)}
        return list(by_url.values())[:MOST_RESULTS]

    def _fetch(self, request: _HttpRequest) -> Any:
        headers = {"accept": "application/json", "user-agent": "messages-gateway", **request.headers}
        call = Call(self._adapter, self._url + request.target, headers, _CONNECT_TIMEOUT)
        try:
            call.send(request.body, _TIMEOUT)
            return jsontext.decode(call.read_all(_LARGEST_PAGE, _TIMEOUT), jsontext.ANY)
        except BackendErrorResponse as response:
            hint = _HINTS.get(
                (self._kind, response.status or 0), "Check the key." if response.status == 401 else ""
            )
            code = "too_many_requests" if response.status == 429 else "unavailable"
            raise SearchFailed(code, f"It answered HTTP {response.status}. {hint}".strip()) from None
        except Unreachable as error:
            raise SearchFailed("unavailable", f"It is unreachable: {error.cause}.") from None
        except (GatewayError, jsontext.BadJson):
            raise SearchFailed("unavailable", "It gave no whole JSON answer in time.") from None

    def _entries(self, page: Any) -> list[Any]:
        match self._kind, page:
            case "searxng", {"results": [], "unresponsive_engines": [_, *_]}:
                raise SearchFailed("unavailable", "Its engines did not answer.")
            case ("searxng" | "tavily", {"results": list(entries)}) | (
                "brave",
                {"web": {"results": list(entries)}},
            ):
                return entries[:200]
            case "brave", {"type": "search"} | {"query": _}:  # it leaves `web` out when it has found nothing
                return []
        raise SearchFailed("unavailable", "Its answer has no list of results.")


def _is_too_long(query: str) -> bool:
    return len(query) > _LONGEST_QUERY or len(query.split()) > _MOST_WORDS


def _with_sites(query: str, domains: DomainFilter) -> str:
    """Without these terms, a first page would often hold no result from the allowed sites."""
    hosts = domains.allowed_hosts
    narrowed = f"{query} {' OR '.join(f'site:{host}' for host in hosts)}"
    return narrowed if 0 < len(hosts) <= _MOST_SITE_TERMS and not _is_too_long(narrowed) else query


def _result(entry: Any) -> SearchResult | None:
    if not (
        isinstance(entry, dict) and isinstance(url := entry.get("url"), str) and len(url) <= _LONGEST_URL
    ):
        return None
    more = entry.get("extra_snippets")
    texts = [entry.get("content"), entry.get("description"), *(more[:5] if isinstance(more, list) else ())]
    snippet = "\n".join(filter(None, map(_plain, texts)))[:_LONGEST_SNIPPET]
    age = _plain(entry.get("page_age") or entry.get("publishedDate") or entry.get("published_date"))[:40]
    return SearchResult(url, _plain(entry.get("title"))[:_LONGEST_TITLE] or url, snippet, age or None)


def _plain(text: Any) -> str:
    return html.unescape(_TAG.sub("", text[: 2 * _LONGEST_SNIPPET])).strip() if isinstance(text, str) else ""
