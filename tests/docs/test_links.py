"""Every relative link in the manual resolves, and its index lists every page."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.paths import CHECKOUT

INDEX = CHECKOUT / "docs" / "README.md"
PAGES = sorted(INDEX.parent.glob("*.md"))


def without_code_blocks(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text("utf-8"))


def relative_links(page):
    """Yield each link as written, the file that it names, and its anchor."""
    text = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", text):
        url = urlsplit(link)
        if not url.scheme:
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            yield link, target, url.fragment


def anchors(page):
    """Yield the anchors that GitHub gives the headings. It numbers those that repeat."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.+)$", without_code_blocks(page)):
        text = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    return [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists()
        or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *PAGES], ids=lambda page: str(page.relative_to(CHECKOUT))
)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    listed = {target for _, target, _ in relative_links(INDEX)}
    assert [page.name for page in PAGES if page not in {INDEX, *listed}] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## `[kafka.tls]` keys\n"
        "```sh\n# comment\n```\n"
        "[a](#kafkatls-keys) [`b`](gone.md) [c](page.md#comment) `[d](code.md)`\n"
    )
    assert broken_links(page) == ["gone.md", "page.md#comment"]
