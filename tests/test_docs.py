"""The manual's examples run, and its option reference is current."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import hetutasks
from hetufinder.shell.cli import main
from hetufinder.shell.reference import reference
from skies import ROOT
from tutorial import TUTORIAL, follow_tutorial

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "hetufinder/segment/MODEL_CARD.md"]


def test_the_option_reference_is_that_of_the_definitions():
    assert (ROOT / "docs/options.md").read_text() == "\n".join(reference()) + "\n"


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor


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
    text = "\n".join(page.read_text() for page in PAGES if page.name != TUTORIAL.name)
    commands = re.findall(r"^hetufinder (.*hetufinder_demo/.*)$", text, re.MULTILINE)
    assert len(commands) > 6
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0, command
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "hf.RadioImage(pixels" not in code:  # test_api.py runs that one on a known sky
            exec(code, {})
    Path("chain.parset").write_text(re.search(r"```ini\n(.*?)```", text, re.DOTALL)[1])
    assert main(["chain.parset"]) == 0 and Path("demo_products/model/demo.skymodel").exists()


def test_the_tutorial_does_what_it_says():
    variables = follow_tutorial()
    before, after = variables["before"], variables["after"]

    for kind in ("gaul", "srl", "hetu", "links"):
        assert Path(f"first/demo.{kind}.fits").exists() and Path(f"first/demo.{kind}.reg").exists()
    assert "Doubtful joins" in Path("first/demo.report.html").read_text()
    assert any(0.2 < probability < 0.8 for probability in variables["links"]["Probability"])

    # The undone join gives two rows, which share the flux of the one.
    assert list(Table.read("links.csv")["Joined"]) == ["False"]
    (double,) = before[before["Hetu_id"] == variables["undone"]["Hetu_id_1"][0]]
    separated = variables["separated"]
    assert double["N_parts"] == 2
    assert list(separated["N_parts"]) == [1, 1]
    assert separated["int_flux"].sum() == pytest.approx(double["int_flux"], rel=0.3)
    assert len(after) == len(before) + 1
    for kind in ("gaul", "srl"):
        first, reviewed = (Table.read(f"{run}/demo.{kind}.fits") for run in ("first", "reviewed"))
        for column in ("RA", "DEC", "Total_flux"):
            assert list(first[column]) == list(reviewed[column])

    # Each row of the reviewed catalogue is a patch of the model.
    rows = [line.split(", ") for line in Path("model/demo.skymodel").read_text().splitlines()]
    components = [row for row in rows if row[0].startswith("demo_h")]
    assert {row[2] for row in components} == {f"demo_h{hetu_id}" for hetu_id in after["Hetu_id"]}
    for source in separated:
        patch = f"demo_h{source['Hetu_id']}"
        flux_jy = sum(float(row[5]) for row in components if row[2] == patch)
        assert flux_jy == pytest.approx(source["int_flux"], rel=0.3)

    assert Path("model/demo-model.fits").exists() and Path("model/demo-mask.fits").exists()
    residual = fits.getdata("model/demo-sky-residual.fits")
    noise = np.median(after["local_rms"])
    assert residual.std() == pytest.approx(noise, rel=0.05)
    assert np.abs(residual).max() < 6 * noise
