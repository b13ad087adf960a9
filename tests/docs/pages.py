"""The manual, parsed: its fenced blocks, inline code, links and headings."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.server import ROOT


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    @property
    def name(self):
        first_line = self.text.partition("\n")[0]
        return f"{self.page} {self.language} {first_line}"


class Page:
    def __init__(self, path):
        self.path, self.name = path, str(path.relative_to(ROOT))
        tokens = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
        inline = [child for token in tokens for child in token.children or ()]
        self.blocks = [
            Block(self.name, token.info or "text", token.content)
            for token in tokens
            if token.type in ("fence", "code_block")
        ]
        self.code = [token.content for token in inline if token.type == "code_inline"]
        self.links = [link for token in inline if (link := token.attrGet("href") or token.attrGet("src"))]
        self.anchors = {
            _anchor(tokens[at + 1].content) for at, token in enumerate(tokens) if token.type == "heading_open"
        }


def _anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


_PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {page.name: page for page in map(Page, _PATHS)}
