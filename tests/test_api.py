"""The examples of docs/api.md and of the docstrings run, and give the sky's own fluxes."""

import doctest
import inspect
import os
import re
import sys
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable
from astropy.wcs import WCS

import hetufinder as hf
import skies

MANUAL = (skies.ROOT / "docs/api.md").read_text()
PUBLIC = [name for name in hf.__all__ if name != "__version__"]
FUNCTIONS = [name for name in PUBLIC if inspect.isfunction(getattr(hf, name))]
WITH_EXAMPLES = [name for name in PUBLIC if ">>>" in (getattr(hf, name).__doc__ or "")]


def test_the_first_example_of_the_manual_gives_true_fluxes_in_silence(capfd):
    points = [(50.4, 50.2, 0.03), (150.3, 40.6, 0.012)]
    beam_px = (3.0, 3.0, 0.0)  # the example's 6 arcsec
    sky = skies.sky([*points, *skies.double(100, 135)], beam=beam_px)
    names = {"pixels": 1000 * sky.data, "wcs": WCS(sky.header)}

    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)

    assert capfd.readouterr() == ("", "")
    table = names["table"]
    assert isinstance(table, QTable)
    assert np.sort(table["int_flux"].to_value(u.mJy)) == pytest.approx([12, 30, 61], rel=0.05)
    assert names["doubles"]["int_flux"].to_value(u.mJy) == pytest.approx([61], rel=0.05)
    assert {one.meta["Hetu_id"] for one in names["outlines"]} == set(table["Hetu_id"])
    assert names["gaussians"]["Total_flux"].sum().to_value(u.mJy) == pytest.approx(103, rel=0.05)
    assert [path.name for path in Path().iterdir()] == ["out"]
    assert {"image.hetu.fits", "image.hetu.reg", "image.rms.fits"} <= {
        path.name for path in Path("out").iterdir()
    }


@pytest.fixture(scope="module")
def example_names(tmp_path_factory):
    """The names that docs/api.md says every docstring's example may use."""
    image = hf.read_image(skies.saved(skies.sky(), tmp_path_factory.mktemp("api") / "field.fits"))
    background = hf.estimate_background(image)
    islands = hf.find_islands(image, background)
    fit = hf.fit_gaussians(image, background, islands)
    sources = hf.group_gaussians(fit, background)
    instances = hf.find_instances(image, fit.islands)
    return {
        "np": np,
        "u": u,
        "hf": hf,
        "image": image,
        "background": background,
        "islands": islands,
        "fit": fit,
        "sources": sources,
        "physical": hf.associate_sources(image, background, fit, sources, instances),
        "findings": hf.find_sources(image),
    }


@pytest.fixture
def _own_imports(monkeypatch):
    """Hide any PyBDSF that is loaded, and undo ``register_as_bdsf`` afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    for module in ("bdsf", "bdsf.image"):
        monkeypatch.setitem(sys.modules, module, None)
        del sys.modules[module]


@pytest.mark.usefixtures("_own_imports")
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_in_a_docstring_gives_what_it_shows(name, example_names):
    skies.saved(skies.sky())
    text = inspect.getdoc(getattr(hf, name))
    example = doctest.DocTestParser().get_doctest(text, example_names, name, None, 0)
    report = []

    outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)

    assert outcome.attempted and not outcome.failed, "".join(report)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_each_parameter_and_has_an_example(name):
    function = getattr(hf, name)
    text = inspect.getdoc(function)
    assert "Examples\n--------\n>>> " in text
    if parameters := inspect.signature(function).parameters:
        assert "Parameters\n----------\n" in text
        section = re.split(r"\n\n\w+\n---", text.partition("Parameters\n----------\n")[2])[0]
        headings = " ".join(re.findall(r"^[*\w][^:\n]*", section, re.MULTILINE))
        assert set(parameters) <= set(re.findall(r"\w+", headings))


def test_the_manual_lists_every_public_name():
    assert [name for name in PUBLIC if not re.search(rf"`(hf\.)?{name}\b", MANUAL)] == []


STAGES = (
    "estimate_background", "find_islands", "fit_gaussians", "component_table",
    "search_wavelet_scales", "group_gaussians", "find_instances", "associate_sources",
    "find_diffuse_sources", "build_sky_model", "classify_cutout", "write_products",
    "measure_completeness", "measure_reliability", "count_sources", "write_validation",
)  # fmt: skip


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_names_an_argument_of_the_wrong_kind(name):
    stage = getattr(hf, name)
    parameters = inspect.signature(stage).parameters.values()
    arrays = [np.ones((9, 9)) for one in parameters if one.default is one.empty]
    with pytest.raises(hf.InputError, match=rf"In {name}, \w+ must be of the class .* not ndarray"):
        stage(*arrays)
