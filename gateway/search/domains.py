"""A search tool's lists of allowed and blocked domains."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from gateway.errors import InvalidRequest

_MOST_DOMAINS, _LONGEST = 1000, 500


@dataclass(frozen=True, slots=True)
class _Site:
    host: str
    path: str

    @classmethod
    def of(cls, url: str) -> "_Site":
        """Raises ValueError. Browsers read a backslash as a slash, and ignore a host's last dot."""
        parts = urlsplit(url.replace("\\", "/"))
        host = (parts.hostname or "").rstrip(".").encode("idna").decode()
        if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
            raise ValueError(url)
        return cls(host, posixpath.normpath(f"/{unquote(parts.path).strip('/')}").rstrip("/"))

    def covers(self, other: "_Site") -> bool:
        """Subdomains count, and so does all that lies under a path. A path may hold one `*`."""
        if not f".{other.host}".endswith(f".{self.host}"):
            return False
        start, star, end = self.path.partition("*")
        path = f"{other.path}/"
        return (
            path.startswith(start) and f"{end}/" in path[len(start) :]
            if star
            else path.startswith(f"{start}/")
        )


class DomainFilter:
    def __init__(self, allowed: Sequence[str] = (), blocked: Sequence[str] = ()) -> None:
        if allowed and blocked:
            raise InvalidRequest("web_search: give allowed_domains or blocked_domains, not both.")
        self._allowed, self._blocked = _sites(allowed), _sites(blocked)

    @property
    def allowed_hosts(self) -> list[str]:
        return list(dict.fromkeys(site.host for site in self._allowed))

    @property
    def blocked_hosts(self) -> list[str]:
        """Those that are blocked whole."""
        return [site.host for site in self._blocked if not site.path]

    def permits(self, url: str) -> bool:
        try:
            site = _Site.of(url)
        except ValueError:
            return False
        if self._allowed:
            return any(each.covers(site) for each in self._allowed)
        return not any(each.covers(site) for each in self._blocked)


def _sites(domains: Sequence[str]) -> list[_Site]:
    if len(domains) > _MOST_DOMAINS:
        raise InvalidRequest(f"web_search: a list may have {_MOST_DOMAINS} domains.")
    sites = []
    for domain in domains:
        try:
            sites.append(
                _Site.of("https://" + re.sub(r"(?i)^(?:https?://)?(?:\*\.)?", "", domain[:_LONGEST].strip()))
            )
        except ValueError:
            raise InvalidRequest(
                f"web_search: {domain[:80]!r} is not a domain like example.com/docs."
            ) from None
    return sites
