"""Checks the search provider with one real query."""

from collections.abc import Iterator

from gateway.cli.checkup.finding import Finding, failed, ok, warning
from gateway.config.settings import Search
from gateway.search import DomainFilter, SearchFailed, SearchProvider

_QUERY = "Python programming language"


def check_search(settings: Search) -> Iterator[Finding]:
    try:
        results = SearchProvider(settings).search(_QUERY, DomainFilter())
    except SearchFailed as failure:
        yield failed(
            "search", str(failure), "Check GATEWAY_SEARCH_KIND, GATEWAY_SEARCH_URL and GATEWAY_SEARCH_KEY."
        )
        return
    if results:
        yield ok("search", f"It answers. Results for a common query: {len(results)}.")
    else:
        yield warning(
            "search", "It finds nothing for a common query.", "Check which engines it has turned on."
        )
