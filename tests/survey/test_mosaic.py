"""Tiles change memory use and nothing else."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import hetufinder as hf
import hetutasks
from hetufinder.core import planes
from hetufinder.detect import mesh
from hetufinder.sky import pixel_sets
from hetufinder.training.demo_field import demo_field
from skies import saved, sky

RECIPES = {
    "defaults": {},
    "no network": {"hetu_do": False, "rms_box": (90, 30), "adaptive_rms_box": True},
    "wavelets": {"atrous_do": True},
    "Oddity": {"diffuse_do": True},
}


def assert_same_table(found, wanted):
    assert found.colnames == wanted.colnames and len(wanted) > 20
    for name in wanted.colnames:
        if wanted[name].dtype.kind == "f":
            assert_allclose(np.asarray(found[name]), np.asarray(wanted[name]), rtol=1e-6)
        else:
            assert_array_equal(found[name], wanted[name])


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("seed", [1, 2])
def test_tiled_and_whole_runs_give_the_same_tables(recipe, seed):
    random = np.random.default_rng(seed)
    field = demo_field(int(random.integers(700, 1100)), seed)
    field.data[..., : random.integers(50, 200), : random.integers(50, 200)] = np.nan
    whole = hf.find_sources(saved(field), **RECIPES[recipe])
    tiled = hf.find_in_tiles("field.fits", **RECIPES[recipe])
    for kind in ("gaussians", "sources", "physical_sources"):
        assert_same_table(getattr(tiled, kind), getattr(whole, kind))


@pytest.mark.parametrize("options", [{}, {"rms_box": (40, 10), "mean_map": "map"}])
def test_working_on_a_few_pixels_at_a_time_changes_nothing(monkeypatch, options):
    field = demo_field(900, 4)
    field.data[:120, :300] = np.nan
    at_once = hf.find_sources(saved(field), **options)
    monkeypatch.setattr(pixel_sets, "_BATCH_PIXELS", 1500)
    monkeypatch.setattr(mesh, "_STRIP_PIXELS", 1)
    monkeypatch.setattr(planes, "_GATHERED_PIXELS", 700)
    in_parts = hf.find_in_tiles("field.fits", **options)
    assert len(list(in_parts.fit.islands.pixels.batches())) > 10
    assert_array_equal(in_parts.plane_values("rms"), at_once.plane_values("rms"))
    for kind in ("gaussians", "sources", "physical_sources"):
        assert_same_table(getattr(in_parts, kind), getattr(at_once, kind))


def test_every_product_of_a_mosaic_is_that_of_a_whole_run():
    saved(demo_field(700, 5))
    options = {"formats": ["fits", "ds9", "bbs", "kvis"], "report": True, "quiet": True}
    hetutasks.process_image("field.fits", outdir="whole", **options)
    hetutasks.process_image("field.fits", outdir="tiles", tile_size=256, **options)
    names = sorted(path.name for path in Path("whole").iterdir())
    assert names == sorted(path.name for path in Path("tiles").iterdir()) and len(names) > 15
    for name in names:
        whole, tiled = Path("whole", name), Path("tiles", name)
        if name.endswith(".fits"):
            assert fits.FITSDiff(whole, tiled, rtol=1e-6).identical, name
        elif name.endswith((".reg", ".ann", ".skymodel", ".sky_in")):
            assert whole.read_text() == tiled.read_text(), name


def test_a_source_longer_than_a_tile_and_blank_tiles():
    hdu = sky([(900, 150, 3.0, (700, 2, 90))], (1100, 2000))
    hdu.data[300:] = np.nan
    options = {"mean_map": "zero", "rms_map": False, "rms_value": 1e-4, "hetu_do": False}
    hetutasks.process_image(
        saved(hdu), outdir="tiles", tile_size=400, catalogs="hetu", images="rms", **options
    )
    flux = Table.read("tiles/field.hetu.fits")["int_flux"]
    assert [flux.max(), flux.sum()] == pytest.approx([3, 3], rel=0.02)
    assert np.isnan(fits.getdata("tiles/field.rms.fits")[0, 0, 300:]).all()
