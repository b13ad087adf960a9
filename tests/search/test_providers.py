import pytest

from gateway.config import load_settings
from gateway.errors import InvalidRequest, SettingsError
from gateway.search import DomainFilter, SearchFailed, SearchProvider, SearchResult
from tests.support.search import PAGES, SEARCH_KEY

each_kind = pytest.mark.parametrize("kind", ["searxng", "brave", "tavily"])


def provider(search, kind, key=SEARCH_KEY):
    variables = {
        "GATEWAY_SEARCH_KIND": kind,
        "GATEWAY_SEARCH_URL": f"{search.url}/search/",
        "GATEWAY_SEARCH_KEY": key,
    }
    return SearchProvider(load_settings(environ=variables).search)


def failure(provider, query="tides"):
    with pytest.raises(SearchFailed) as raised:
        provider.search(query, DomainFilter())
    return raised.value.code, str(raised.value)


@each_kind
def test_results_are_plain_text(search, kind):
    assert provider(search, kind).search("tides & boats", DomainFilter()) == [
        SearchResult(*page) for page in PAGES
    ]
    assert search.queries == ["tides & boats"]
    search.pages = []
    assert provider(search, kind).search("nothing", DomainFilter()) == []


@each_kind
def test_only_web_addresses_are_results_and_each_comes_once(search, kind):
    search.pages = [
        ("javascript:alert(1)", "A", ""),
        *[(f"https://a.example/{n // 2}", "B", "") for n in range(40)],
    ]
    found = provider(search, kind).search("tides", DomainFilter())
    assert [result.url for result in found] == [f"https://a.example/{n}" for n in range(10)]


@each_kind
def test_the_provider_is_told_of_allowed_domains_but_not_trusted(search, kind):
    assert [r.url for r in provider(search, kind).search("tides", DomainFilter(["tides.example"]))] == [
        PAGES[0][0]
    ]
    assert "tides.example" in str(search.asked)


@pytest.mark.parametrize(
    ("kind", "reply", "code", "reason"),
    [
        ("searxng", (403, b"Forbidden"), "unavailable", "search.formats"),
        ("searxng", (429, b"Too Many Requests"), "too_many_requests", "limiter"),
        (
            "searxng",
            (200, {"results": [], "unresponsive_engines": [["a", "timeout"]]}),
            "unavailable",
            "engines",
        ),
        ("searxng", (200, b"<html>"), "unavailable", "JSON"),
        ("brave", (429, {}), "too_many_requests", "429"),
        ("brave", (200, []), "unavailable", "no list"),
        ("tavily", (432, {}), "unavailable", "plan"),
        ("tavily", (302, {}), "unavailable", "302"),
    ],
)
def test_a_failure_is_never_an_empty_result(search, kind, reply, code, reason):
    search.reply = reply
    found = failure(provider(search, kind))
    assert (found[0], reason in found[1]) == (code, True)


@pytest.mark.parametrize("kind", ["brave", "tavily"])
def test_a_wrong_key_and_a_long_query(search, kind):
    assert "Check the key" in failure(provider(search, kind, "wrong"))[1]
    assert failure(provider(search, kind), "tide " * 51)[0] == "query_too_long"
    assert len(search.asked) == 1


def test_a_query_cannot_steer_searxng(search):
    provider(search, "searxng").search("!!g :fr css !important site:a.example", DomainFilter())
    assert search.queries == ["g fr css important site:a.example"]


@pytest.mark.parametrize(
    ("domain", "url", "is_covered"),
    [
        ("example.com", "https://docs.EXAMPLE.com./a", True),
        (" HTTPS://*.Example.com/ ", "http://example.com:8080", True),
        ("example.com", "https://notexample.com", False),
        ("example.com", "https://example.com.evil.test", False),
        ("example.com", "https://example.com@evil.test/", False),
        ("example.com", "https://evil.test\\@example.com/", False),
        ("docs.example.com", "https://example.com", False),
        ("bücher.example", "https://xn--bcher-kva.example/", True),
        ("example.com/blog", "https://example.com/%62log/post?a", True),
        ("example.com/blog", "https://example.com/blogger", False),
        ("example.com/blog", "https://example.com/blog/../admin", False),
        ("example.com/*/articles", "https://example.com/en/articles/1", True),
    ],
)
def test_domain_lists(domain, url, is_covered):
    assert DomainFilter(allowed=[domain]).permits(url) == is_covered
    assert DomainFilter(blocked=[domain]).permits(url) != is_covered


@pytest.mark.parametrize("lists", [(["a.example"], ["b.example"]), ([""], []), ([], ["not a domain"])])
def test_bad_lists_are_refused(lists):
    with pytest.raises(InvalidRequest, match="web_search"):
        DomainFilter(*lists)


def test_settings_that_name_no_whole_provider():
    assert load_settings(environ={}).search is None
    assert (
        load_settings(environ={"GATEWAY_SEARCH_KIND": "Brave", "GATEWAY_SEARCH_KEY": "k"}).search.kind
        == "brave"
    )
    for variables, missing in (
        ({"GATEWAY_SEARCH_KEY": "k"}, "URL"),
        ({"GATEWAY_SEARCH_KIND": "tavily"}, "KEY"),
    ):
        with pytest.raises(SettingsError, match=f"GATEWAY_SEARCH_{missing}: "):
            load_settings(environ=variables)
