"""The docs' links lead somewhere, and the manual stays short."""

import re
import subprocess
from urllib.parse import unquote

import pytest

from tests.e2e.server_process import ROOT

MOST_WORDS = 25_000


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()


PAGES = [
    name
    for name in git("ls-files", "--cached", "--others", "--exclude-standard", "*.md")
    if (ROOT / name).exists()
]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    found = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.add(next(n for i in range(99) if (n := f"{name}-{i}" if i else name) not in found))
    return found


def links(page):
    """The relative ones, as a file and an anchor."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r'(?:\]\(|(?:src|href)=")([^)"\s]+)', text):
        if not re.match(r"\w+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def exists(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("name", PAGES)
def test_every_link_has_its_file_and_heading(name):
    assert [link for link in links(ROOT / name) if not exists(*link)] == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links(ROOT / "README.md")}
    assert set((ROOT / "docs").rglob("*.md")) - linked == set()


def test_every_page_that_a_file_mentions_exists():
    lines = git("grep", "-InoE", r"docs/[a-z0-9/_-]+\.md(#[a-z0-9_-]+)?")
    mentions = {line: line.rpartition(":")[2].partition("#")[::2] for line in lines}
    assert mentions
    assert [line for line, (path, at) in mentions.items() if not exists(ROOT / path, at)] == []


def test_the_hand_written_docs_are_short():
    pages = [ROOT / "README.md", ROOT / "clients/python/README.md", *(ROOT / "docs").rglob("*.md")]
    written = [page for page in pages if not page.is_relative_to(ROOT / "docs/reference")]
    assert sum(len(page.read_text().split()) for page in written) < MOST_WORDS
