"""The code in the README and the docs runs, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_blocks(page), start=1):
        if "import tf_impl" in block:
            pytest.importorskip("tensorflow")
        if "import flax" in block:
            pytest.importorskip("flax")
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links(PAGES[0])}


def test_the_files_and_names_in_contributing_exist():
    quoted = re.findall(r"`([\w./]+)(?:::(\w+))?`", (ROOT / "docs" / "contributing.md").read_text())
    places = [(path, name) for path, name in quoted if "/" in path or path.endswith((".py", ".toml"))]
    assert places and [path for path, _ in places if not (ROOT / path).exists()] == []

    def defines(path, name):
        return re.search(rf"(\b(def|class) {name}\b|\b{name}(: .*)? = )", (ROOT / path).read_text())

    assert [(path, name) for path, name in places if name and not defines(path, name)] == []
