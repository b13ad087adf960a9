"""Web search through SearXNG, Brave or Tavily. Only the configured provider is ever called."""

from gateway.search.domains import DomainFilter
from gateway.search.providers import SearchFailed, SearchProvider, SearchResult

__all__ = ["DomainFilter", "SearchFailed", "SearchProvider", "SearchResult"]
