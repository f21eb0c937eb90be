"""Collapsing cubes, spectral indices and polarisation."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skies import BEAM, PIXEL_DEG, RMS, blob, cube, grid_sky, noise, plane, run, saved, sky, table

HERTZ = 1e9 + 1e8 * np.arange(6)


def spectral_cube(index, flux=30 * RMS, scaled_beam=False, count=10, **cards):
    planes = []
    for n, hertz in enumerate(HERTZ):
        shrink = HERTZ[0] / hertz if scaled_beam else 1
        beam = (BEAM[0] * shrink, BEAM[1] * shrink, BEAM[2])
        hdu, _ = grid_sky(flux * (hertz / 1.25e9) ** index, count=count, beam=beam)
        planes.append(
            hdu.data - noise(hdu.data.shape, 1, beam) + noise(hdu.data.shape, 10 + n, beam)
        )
    return cube([planes], **cards)


def assert_within_errors(rows, name, truth, error_name=None):
    pulls = (rows[name] - truth) / rows[error_name or f"E_{name}"]
    assert abs(np.mean(pulls)) < 0.35 and 0.78 < np.std(pulls) < 1.22, (
        name,
        np.mean(pulls),
        np.std(pulls),
    )


def test_collapse_options():
    base = [noise((64, 64), n) * scale + n * 1e-3 for n, scale in enumerate((1, 2, 4))]
    hdu = cube([base])

    def ch0(**options):
        image = run(hdu, stop_at="read", **options)
        return image.ch0_arr.mean() * 1e3, image.frequency / 1e9

    assert_allclose(ch0(), [1, 1.1], atol=0.02)
    assert_allclose(ch0(collapse_av=[1, 2]), [1.5, 1.15], atol=0.03)
    assert_allclose(ch0(collapse_mode="single", collapse_ch0=2), [2, 1.2], atol=0.05)
    assert_allclose(ch0(collapse_wt="rms"), [6 / 21, 1 + 0.6 / 21], atol=0.05)
    assert_allclose(ch0(frequency_sp=[2e9, 3e9, 7e9])[1], 4)
    assert_allclose(ch0(frequency=5e9)[1], 5)
    other = saved(sky([], (64, 64)))
    assert_allclose(ch0(collapse_mode="file", collapse_file=other)[0], 0, atol=0.02)
    for options in ({"collapse_av": [3]}, {"frequency_sp": [1e9]}):
        with pytest.raises(RuntimeError, match="has 3"):
            ch0(**options)


@pytest.mark.parametrize("index", [-0.8, 1.5])
@pytest.mark.parametrize("kind", ["srl", "gaul"])
def test_indices_are_recovered_within_their_errors(index, kind):
    rows = table(run(spectral_cube(index), spectralindex_do=True), kind, incl_chan=True)
    assert len(rows) == 100
    assert_within_errors(rows, "Spec_Indx", index)
    assert np.median(rows["Total_flux_ch6"]) == pytest.approx(30 * RMS * 1.2**index, rel=0.02)
    assert_allclose(rows["Freq_ch6"], 1.5e9)


@pytest.mark.parametrize("told", ["not at all", "option", "cards"])
def test_a_beam_that_shrinks_with_frequency_does_not_tilt_the_index(told):
    beams = [(BEAM[0] * PIXEL_DEG * s, BEAM[1] * PIXEL_DEG * s, BEAM[2]) for s in HERTZ[0] / HERTZ]
    cards = {
        f"{key}{n + 1}": v
        for n, beam in enumerate(beams)
        for key, v in zip(("BMAJ", "BMIN", "BPA"), beam, strict=True)
    }
    hdu = spectral_cube(-0.8, 0.02, scaled_beam=True, count=5, **cards if told == "cards" else {})
    options = {"beam_spectrum": beams} if told == "option" else {}
    index = np.median(table(run(hdu, spectralindex_do=True, **options))["Spec_Indx"])
    assert index == pytest.approx(-0.8, abs=0.06)
    if told == "not at all":
        assert (
            np.median(table(run(hdu, spectralindex_do=True, beam_sp_derive=False))["Spec_Indx"])
            < -1.3
        )


def test_blended_sources_keep_their_own_indices():
    size = (96, 96)
    planes = [
        noise(size, n) + blob(size, 45, 48, 0.1 / s) + blob(size, 51, 48, 0.05 * s)
        for n, s in enumerate(HERTZ / 1e9)
    ]
    image = run(cube([planes]), spectralindex_do=True)
    assert [source.spec_indx for source in image.sources] == pytest.approx([-1, 1], abs=0.02)
    image.write_catalog("model.txt")
    assert "[-1" in Path("model.txt").read_text() or "[-0.99" in Path("model.txt").read_text()


def test_dropped_channels_keep_their_column():
    hdu = spectral_cube(-0.8, count=3)
    hdu.data[0, 1] += 6 * noise(hdu.data.shape[2:], 99)
    hdu.data[0, 2] = np.nan

    def dropped(**options):
        row = table(run(hdu, spectralindex_do=True, flagchan_snr=False, **options), incl_chan=True)[
            0
        ]
        return [n for n in range(6) if np.isnan(row[f"Total_flux_ch{n + 1}"])]

    assert dropped() == [1, 2]
    assert dropped(flagchan_rms=False, flagchan_list=[4]) == [2, 4]


def test_faint_channels_are_averaged_or_dropped():
    hdu = spectral_cube(0, 3.2 * RMS, count=6)

    def shown(**options):
        rows = table(run(hdu, spectralindex_do=True, specind_snr=4, **options), incl_chan=True)
        return np.mean([np.isfinite(rows[f"Total_flux_ch{n + 1}"]) for n in range(6)])

    assert shown(specind_maxchan=1) < 0.35 < 0.55 < shown() < 1 == shown(flagchan_snr=False)


def test_one_channel_gives_no_index():
    assert np.isnan(table(run(sky(), spectralindex_do=True))["Spec_Indx"]).all()


@pytest.mark.parametrize(("linear", "angle", "circular"), [(0.2, 30, 0.1), (0.1, -70, -0.15)])
def test_polarisation_is_recovered_within_its_errors(linear, angle, circular):
    hdu, _ = grid_sky(100 * RMS, (4, 2, 0), count=12)
    size = hdu.data.shape
    signal, turn = hdu.data - noise(size, 1), np.radians(2 * angle)
    shares = (1, linear * np.cos(turn), linear * np.sin(turn), circular)
    image = run(
        cube([[share * signal + noise(size, 20 + n)] for n, share in enumerate(shares)]),
        polarisation_do=True,
    )
    assert image.nsrc in (144, 145)  # one noise peak of Q and U is just at the threshold
    rows = table(image)[:144]
    assert_within_errors(rows, "Linear_Pol_frac", linear, "Ehigh_Linear_Pol_frac")
    assert_within_errors(rows, "Circ_Pol_Frac", abs(circular), "Ehigh_Circ_Pol_Frac")
    assert_within_errors(rows, "Total_Pol_Frac", np.hypot(linear, circular), "Ehigh_Total_Pol_Frac")
    assert_within_errors(rows, "Linear_Pol_Ang", angle)
    assert_within_errors(rows, "Total_V", 100 * RMS * circular)
    assert plane(image, "pi").max() == pytest.approx(linear * signal.max(), abs=4 * RMS)


def test_pi_fit_finds_a_source_that_is_lost_in_the_noise_of_i():
    size = (128, 128)
    faint = blob(size, 90, 40, 20 * RMS)
    hdu = cube(
        [
            [10 * noise(size, 1) + faint + blob(size, 30, 90, 0.1)],
            [noise(size, 2) + 0.7 * faint],
            [noise(size, 3)],
        ]
    )
    rows = table(run(hdu, polarisation_do=True, hetu_do=True))
    assert len(rows) == 2
    assert abs(rows["Total_flux"][1] - 20 * RMS) < 3 * rows["E_Total_flux"][1]
    assert rows["Total_Q"][1] == pytest.approx(14 * RMS, rel=0.3)
    for options in ({"pi_fit": False}, {"pi_thresh_pix": 30}, {"pi_thresh_isl": 13}):
        assert run(hdu, polarisation_do=True, **options).nsrc == 1
    with pytest.raises(RuntimeError, match="needs Stokes Q and U"):
        run(sky(), polarisation_do=True)
