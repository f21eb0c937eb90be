"""The manual's examples run, and its option reference is current."""

import re
import shlex
from pathlib import Path

import pytest

import hetutasks
from hetufinder.shell.cli import main
from hetufinder.shell.reference import reference
from skies import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_option_reference_is_that_of_the_definitions():
    assert (ROOT / "docs/options.md").read_text() == "\n".join(reference()) + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / name).exists(), name
        assert (
            not anchor
            or f"# {anchor.replace('-', ' ')}\n" in (page.parent / name).read_text().lower()
        )


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_module_that_the_architecture_names_exists():
    text = (ROOT / "docs/architecture.md").read_text()
    names = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", text)
    assert len(names) > 20
    roots = ROOT, ROOT / "hetufinder"
    assert [name for name in names if not any((root / name).exists() for root in roots)] == []


def test_every_example_on_the_demo_field_runs():
    hetutasks.demo(size=256)
    text = "\n".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^hetufinder (.*hetufinder_demo/.*)$", text, re.MULTILINE)
    assert len(commands) > 6
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0, command
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "hf.RadioImage(pixels" not in code:  # test_api.py runs that one on a known sky
            exec(code, {})
    Path("chain.parset").write_text(re.search(r"```ini\n(.*?)```", text, re.DOTALL)[1])
    assert main(["chain.parset"]) == 0 and Path("demo_products/model/demo.skymodel").exists()
