from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

import hetutasks
from hetufinder.training.demo_field import demo_field
from skies import saved, sky

OPTIONS = {"rms_box": (90, 30), "rms_map": True, "mean_map": "zero", "quiet": True}


def rows(folder, kind, key):
    table = Table.read(f"{folder}/field.{kind}.fits", mask_invalid=False)
    return table[np.argsort(table[key])]


def test_tiles_give_the_sources_and_images_of_a_whole_run():
    saved(demo_field(1300, 5))
    hetutasks.process_image("field.fits", outdir="whole", **OPTIONS)
    assert hetutasks.process_image("field.fits", outdir="tiles", tile_size=450, **OPTIONS) is None
    whole, tiled = (rows(folder, "gaul", "DEC") for folder in ("whole", "tiles"))
    assert np.sum(np.abs(whole["Xposn"] - 433) < 5) >= 2  # on a tile's edge
    for name in ("Xposn", "Yposn", "Total_flux", "E_Total_flux"):
        assert_allclose(tiled[name], whole[name], rtol=1e-4)
    assert sorted(tiled["Gaus_id"]) == list(range(len(whole)))
    assert set(tiled["Source_id"]) == set(rows("tiles", "srl", "DEC")["Source_id"])
    whole, tiled = (rows(folder, "hetu", "dec") for folder in ("whole", "tiles"))
    for name in ("box", "mask", "label"):
        assert np.array_equal(tiled[name], whole[name])
    assert_allclose(tiled["int_flux"], whole["int_flux"], rtol=0.01)
    for kind in ("rms", "gaus_resid"):
        assert fits.FITSDiff(
            f"whole/field.{kind}.fits", f"tiles/field.{kind}.fits", atol=2e-7, ignore_comments=["*"]
        ).identical
    ids = np.zeros(len(whole) + 1)
    ids[whole["Hetu_id"]] = tiled["Hetu_id"]
    assert np.array_equal(
        ids[fits.getdata("whole/field.source_mask.fits").astype(int)],
        fits.getdata("tiles/field.source_mask.fits"),
    )
    assert not list(Path("tiles").glob(".hetufinder*"))


def test_a_source_longer_than_the_overlap_and_blank_tiles():
    hdu = sky([(900, 150, 3.0, (700, 2, 90))], (1100, 2000))
    hdu.data[300:] = np.nan
    options = OPTIONS | {"rms_box": (60, 20), "rms_map": False, "rms_value": 1e-4, "hetu_do": False}
    hetutasks.process_image(
        saved(hdu), outdir="tiles", tile_size=400, catalogs="hetu", images="rms", **options
    )
    flux = Table.read("tiles/field.hetu.fits")["int_flux"]
    assert [flux.max(), flux.sum()] == pytest.approx([3, 3], rel=0.02)
    assert np.isnan(fits.getdata("tiles/field.rms.fits")[0, 0, 300:]).all()
    with pytest.raises(RuntimeError, match="FITS catalogues and images only"):
        hetutasks.process_image("field.fits", tile_size=400, formats="bbs")
