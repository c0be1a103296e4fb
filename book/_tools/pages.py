"""Keep the pages readable in JupyterLab as well as in the built book.

JupyterLab cannot include one file in another. So a page holds a copy of each stored table, between
``<!-- table: PATH -->`` and ``<!-- end of table -->``, and running this file renews the copies.
Of the README, only the summary is copied.
A link to a section is spelled as JupyterLab needs it: the heading, with hyphens for its spaces.
"""

import re
from pathlib import Path
from typing import Any

from docutils import nodes
from myst_parser.mdit_to_docutils.base import default_slugify
from sphinx.addnodes import pending_xref

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "book").glob("*.md"))]
TABLE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end of table -->)", re.DOTALL)
JOINER = "\N{WORD JOINER}"
UNBROKEN = re.compile(r"(?<=[\d%]) (?=±|(?:dBm?|[MG]Hz|[µm]?s|bit/s/Hz)\b)|(?<=±) ")


def renewed(page: Path) -> str:
    """A page's text with the stored tables of today."""

    def copy(match: re.Match[str]) -> str:
        table = (page.parent / match[2]).read_text("utf-8")
        if summary := re.search(r"<!-- summary -->(.*)<!-- end of summary -->", table, re.DOTALL):
            table = summary[1].replace("](book/", "](")
        return f"{match[1]}\n{table.strip()}\n\n{match[3]}"

    return TABLE.sub(copy, page.read_text("utf-8"))


def respell_links(app: Any, page: Any) -> None:
    """Turn a link such as ``#The-paper's-Fig.-4``, into MyST's ``#the-papers-fig-4``."""
    here = app.env.docname
    for link in page.findall(pending_xref):
        if link.get("reftargetid"):
            link["reftargetid"] = default_slugify(link["reftargetid"])
        elif link["reftype"] == "myst" and link["refdomain"] is None:
            section = default_slugify(link["reftarget"])
            if section in app.env.metadata[here].get("myst_slugs", {}):
                link.attributes.update(refdomain="doc", reftarget=here, reftargetid=section)


def bind_words(_: Any, page: Any) -> None:
    """Let no line break part a number from its unit, or a formula from what touches it."""
    for block in page.findall(lambda node: isinstance(node, nodes.paragraph | nodes.strong)):
        for i, child in enumerate(block.children):
            if isinstance(child, nodes.Text):
                text = UNBROKEN.sub("\N{NO-BREAK SPACE}", child)
                before, after = (
                    any(isinstance(node, nodes.math) for node in side) and edge.strip() != ""
                    for side, edge in ((block[:i][-1:], text[:1]), (block[i + 1 :][:1], text[-1:]))
                )
                block[i] = nodes.Text(JOINER * before + text + JOINER * after)


def setup(app: Any) -> dict[str, bool]:
    """Sphinx loads this file as an extension."""
    app.connect("doctree-read", respell_links)
    app.connect("doctree-read", bind_words)
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    for page in PAGES:
        if (text := renewed(page)) != page.read_text("utf-8"):
            page.write_text(text, "utf-8")
