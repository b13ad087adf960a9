"""What the manual points to exists: pages, headings, files, tests, commands and settings."""

import re

import click
import pytest

from gateway.cli import main
from gateway.config.sources import VARIABLES
from scripts import cli_reference
from tests.docs.pages import PAGES
from tests.support.server import ROOT

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.path.parent / path).resolve() if path else page.path
    return target.exists() and (not anchor or anchor in PAGES[str(target.relative_to(ROOT))].anchors)


@each_page
def test_links(page):
    assert [link for link in page.links if "://" not in link and not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    assert PAGES.keys() - PAGES["README.md"].links == {"README.md"}


@pytest.fixture(scope="module")
def options_of_commands():
    """Each command's words, and its options."""
    return {
        tuple(context.command_path.split()[1:]): {opt for each in context.command.params for opt in each.opts}
        for context in cli_reference.commands(click.Context(main, info_name="gateway"))
    }


@each_page
def test_commands_in_running_text(page, options_of_commands):
    for code in page.code:
        if command := re.match(r"(?:flask |python -m )?gateway ([a-z].*)", code):
            words = tuple(command[1].split())
            known = options_of_commands.get(words[:2], options_of_commands.get(words[:1]))
            assert known is not None, code
            assert {word for word in words if word.startswith("--")} <= known, code


@each_page
def test_variables(page):
    named = set(re.findall(r"\bGATEWAY_[A-Z_]+", page.path.read_text("utf-8")))
    assert named - {*VARIABLES, "GATEWAY_CONFIG"} == set()


def test_the_files_and_tests_that_the_guide_for_developers_names():
    code = PAGES["docs/development.md"].code
    paths = [each for each in code if re.fullmatch(r"[\w/.]+(/|\.py|\.toml)", each)]
    assert [
        path for path in paths if not ((ROOT / path).exists() or (ROOT / "gateway" / path).exists())
    ] == []
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in code if name.startswith("test_") and f"def {name}(" not in tests] == []
