"""The column Flags marks the rows that are known to be wrong, and no others."""

import numpy as np
import pytest
from astropy.table import Table

import hetufinder as hf
import hetutasks
from hetufinder.catalog.flags import CUT, NEAR_BRIGHT, POOR_FIT, SIDELOBE
from skies import FIELDS, RMS, USUAL, nearest, needs_shared, run, saved, sky, table

KNOWN_NOISE = {"rms_value": RMS, "mean_map": "zero"}


def flags_at(image, x, y):
    """Those of the nearest Gaussian, of its source and of its physical source."""
    gaussian = nearest(table(image, "gaul"), x, y)
    found = image.findings
    source = found.sources[gaussian["Source_id"]]
    return [
        row["Flags"] for row in (gaussian, source, found.physical_sources[source["Hetu_id"] - 1])
    ]


def test_an_edge_or_a_blank_cuts_only_the_sources_that_reach_it():
    hdu = sky([*USUAL, (1, 100, 0.01), (100, 100, 0.01), (100, 181, 0.01)])
    hdu.data[101, 101] = np.nan
    image = run(hdu)
    assert flags_at(image, 1, 100) == flags_at(image, 100, 100) == [CUT] * 3
    for kind in ("gaul", "srl", "hetu"):
        assert sorted(table(image, kind)["Flags"]) == [0] * 5 + [CUT] * 2
    merged = hetutasks.batch(saved(hdu), hetu_do=False, images=[], ncores=1)
    assert sorted(Table.read(merged)["Flags"]) == [0] * 5 + [CUT] * 2


@pytest.mark.parametrize("has_artefacts", [False, True])
def test_a_sidelobe_is_told_from_a_neighbour_by_the_negative_peaks(has_artefacts):
    angles = np.arange(8) * np.pi / 4
    ring = [(100 + 18 * np.cos(angle), 100 + 18 * np.sin(angle)) for angle in angles]
    lobes = [(x, y, 12 * RMS * (-1) ** n) for n, (x, y) in enumerate(ring)]
    sources = [(100, 100, 0.3), (30, 30, 12 * RMS), *(lobes if has_artefacts else lobes[:1])]
    image = run(sky(sources), **KNOWN_NOISE)
    assert flags_at(image, *ring[0]) == [NEAR_BRIGHT | SIDELOBE * has_artefacts] * 3
    assert flags_at(image, 100, 100) == flags_at(image, 30, 30) == [0] * 3


def test_a_model_that_does_not_fit_is_flagged():
    held = run(sky([(60, 60, 0.05, (4, 4, 0)), (140, 140, 0.05)]), fix_to_beam=True, flag_minsnr=30)
    assert flags_at(held, 60, 60) == [POOR_FIT] * 3
    assert flags_at(held, 140, 140) == [0] * 3
    unfitted = run(sky(), flag_minsnr=1e3, aperture=12)
    rows = table(unfitted, incl_empty=True)
    assert list(rows["Flags"]) == list(table(unfitted, "hetu")["Flags"]) == [POOR_FIT] * 4
    assert rows["Aperture_flux"][1] == pytest.approx(0.03, rel=0.05)


@needs_shared
def test_real_fields():
    lofar = hf.find_sources(FIELDS / "grb201006a_lofar.fits.gz", hetu_do=False).sources
    assert list(lofar["Flags"] & CUT > 0) == list(lofar["Peak_flux"] == lofar["Peak_flux"].max())
    bright = run(FIELDS / "3c147_vla.fits.gz", outdir=".")
    assert flags_at(bright, 147, 135)[1] & SIDELOBE
    assert flags_at(bright, 128, 128)[1] == flags_at(bright, 153, 200)[1] == 0
