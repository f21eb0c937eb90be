"""The catalogue is a property of the sky, not of how its pixels are laid out."""

from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose

from skies import BEAM, FIELDS, PIXEL_DEG, needs_shared, places, run, sky, table

OPTIONS = [{}, {"rms_box": (40, 15), "rms_map": True, "mean_map": "map", "atrous_do": True}]


def crowded(seed):
    """Points, resolved sources and blends, on a grid of odd and even sides."""
    rng, size = np.random.default_rng(seed), (201, 230)
    sources = []
    for x, y in rng.uniform(12, 190, (24, 2)):
        shape = (
            (rng.uniform(2, 7), rng.uniform(0, 2), rng.uniform(0, 180))
            if rng.random() < 0.4
            else (0, 0, 0)
        )
        sources.append((x, y, 8e-4 * (1 + 30 * rng.random() ** 3), shape))
    return sky(sources, size, seed)


def relaid(hdu, matrix):
    """The same sky with pixel offsets multiplied by a matrix of 0 and 1 and -1."""
    matrix, old = np.array(matrix), hdu.header
    data = hdu.data.T if matrix[0, 0] == 0 else hdu.data
    data = data[:: matrix[1].sum(), :: matrix[0].sum()]
    centre = (np.array(hdu.data.shape[::-1]) + 1) / 2
    reference = matrix @ ([old["CRPIX1"], old["CRPIX2"]] - centre) + np.abs(matrix) @ centre
    cd = np.diag([old["CDELT1"], old["CDELT2"]]) @ np.linalg.inv(matrix)
    cards = fits.Header({k: v for k, v in old.items() if not k.startswith("CDELT")})
    cards.update({f"CD{i + 1}_{j + 1}": value for (i, j), value in np.ndenumerate(cd)})
    cards.update(CRPIX1=reference[0], CRPIX2=reference[1])
    return fits.PrimaryHDU(data, cards)


def padded(hdu, fill):
    cards = hdu.header.copy()
    cards.update(CRPIX1=cards["CRPIX1"] + 13, CRPIX2=cards["CRPIX2"] + 70)
    return fits.PrimaryHDU(np.pad(hdu.data, ((70, 5), (13, 150)), constant_values=fill), cards)


CHANGES = {
    "flip x": lambda hdu: relaid(hdu, [[-1, 0], [0, 1]]),
    "flip y": lambda hdu: relaid(hdu, [[1, 0], [0, -1]]),
    "transpose": lambda hdu: relaid(hdu, [[0, 1], [1, 0]]),
    "rotate": lambda hdu: relaid(hdu, [[0, -1], [1, 0]]),
    "pad with NaN": lambda hdu: padded(hdu, np.nan),
    "pad with zeros": lambda hdu: padded(hdu, 0),
    "pad with infinity": lambda hdu: padded(hdu, np.inf),
}


def assert_same_on_sky(found, expected, scale=1.0):
    assert len(found) == len(expected) > 15
    assert places(found).separation(places(expected)).arcsec.max() < 0.01
    for name in ("Total_flux", "Peak_flux", "E_Total_flux", "Isl_Total_flux", "Point_flux"):
        assert_allclose(found[name] / scale, expected[name], rtol=2e-3, err_msg=name)
    for name in ("Maj", "Min", "E_RA", "E_DEC", "E_Maj"):
        assert_allclose(found[name], expected[name], rtol=2e-3, err_msg=name)
    turn = np.abs((found["PA"] - expected["PA"] + 90) % 180 - 90)
    assert np.all(turn < 0.1 + 0.02 * expected["E_PA"])


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_the_gaussians_do_not_depend_on_layout_or_scale(seed, options):
    hdu = crowded(seed)
    expected = table(run(hdu, **options), "gaul")
    for change in CHANGES.values():
        assert_same_on_sky(table(run(change(hdu), **options), "gaul"), expected)
    for scale in (3e-12, 7e8):
        scaled = run((hdu.data * np.float32(scale), hdu.header), **options)
        assert_same_on_sky(table(scaled, "gaul"), expected, scale)


def test_the_core_count_changes_no_byte():
    hdu = sky([(x, y, 0.004) for x in range(30, 1500, 97) for y in (20, 300, 570)], (600, 1700))
    written = []
    for cores in (1, 2):
        image = run(hdu, ncores=cores, hetu_do=True, atrous_do=True, rms_box=(90, 30))
        for kind in ("gaul", "hetu"):
            image.write_catalog(f"{kind}{cores}", format="fits", catalog_type=kind)
        image.export_image(f"resid{cores}", img_type="sky_resid")
        written.append([Path(f"{kind}{cores}").read_bytes() for kind in ("gaul", "hetu", "resid")])
    assert written[0] == written[1]


@pytest.mark.parametrize(
    "cards",
    [
        {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN", "RADESYS": None, "EQUINOX": None},
        {"RADESYS": "FK4", "EQUINOX": 1950.0, "CRVAL2": 85.0},
    ],
)
def test_sky_models_are_in_j2000_whatever_the_image_is(cards):
    hdu = sky([(104, 96, 0.5, (12, 3, 50))], **cards)
    run(hdu).write_catalog("model.txt")
    cells = Path("model.txt").read_text().splitlines()[-1].split(", ")
    centre, tip = (
        WCS(hdu.header)
        .pixel_to_world([104, 104 - np.sin(np.radians(50))], [96, 96 + np.cos(np.radians(50))])
        .transform_to("fk5")
    )
    written = SkyCoord(cells[2], cells[3].replace(".", ":", 2), unit=("hourangle", "deg"))
    truth, tip = (SkyCoord(place.icrs.ra, place.icrs.dec) for place in (centre, tip))
    assert written.separation(truth).arcsec < 0.1
    assert float(cells[10]) == pytest.approx(truth.position_angle(tip).deg % 180, abs=0.3)


def test_the_beam_is_fixed_in_pixels_for_an_imager_and_on_the_sky_for_a_mosaic():
    far = {"CRPIX2": 97 - np.degrees(np.sin(np.radians(30))) / PIXEL_DEG}  # 30 degrees off axis
    hdu = sky([(104, 96, 0.5)], beam=(BEAM[0], BEAM[0], 0), **far)
    assert run(hdu).total_flux_gaus == pytest.approx(0.5, rel=0.005)
    on_sky = run(hdu, beam_frame="sky").total_flux_gaus
    assert on_sky == pytest.approx(0.5 / np.cos(np.radians(30)), rel=0.005)


@needs_shared
def test_the_five_parkes_projections_agree():
    names = ("ZEA", "SIN", "AIT", "TAN", "ZPN")
    first, *others = (
        table(run(FIELDS / f"projections/parkes_{n}.fits.gz", outdir=".", group_by_isl=True))
        for n in names
    )
    rows = first[(first["Peak_flux"] > 1.6) & (first["DEC"] < -62)]
    bright = rows["E_Total_flux"] < 0.02 * rows["Total_flux"]
    assert len(rows) >= 5 and bright.sum() >= 2
    for other in others:
        match, distance, _ = places(rows).match_to_catalog_sky(places(other))
        ratio = other["Total_flux"][match] / rows["Total_flux"]
        assert distance.deg[bright | (rows["S_Code"] == "S")].max() < 0.024
        assert_allclose([*ratio[bright], np.median(ratio)], 1, atol=0.05)
