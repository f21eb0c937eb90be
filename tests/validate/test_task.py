"""The task validate: its files, its workers and what it refuses."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable
from matplotlib.figure import Figure

import hetufinder as hf
import hetutasks
import skies
from hetufinder.plot.validation import PLOTS_OF_TABLE
from hetufinder.shell.cli import main
from hetufinder.validate import rounds
from skies import RMS, saved, sky

QUICK = {"injections": 200, "hetu_do": False, "ncores": 1, "quiet": True}


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def figures_in(folder):
    text = Path(folder, "field.validation.json").read_text()
    return json.loads(text, parse_constant=refuse_constant)


def test_the_ready_parset_writes_tables_plots_and_figures(capsys):
    table = hf.find_sources(saved(sky()), hetu_do=False).sources["RA", "DEC", "Total_flux"]
    table["DEC"] -= 0.5 * u.arcsec
    table["Total_flux"] *= 2
    table.write("other.csv", format="csv")
    parset = str(skies.ROOT / "parsets/validate.parset")
    words = "filename=field.fits", "reference=other.csv", "injections=400", "ncores=1"

    assert main(["validate", parset, *words, "outdir=out"]) == 0

    figures = figures_in("out")
    assert 4 * RMS < figures["flux_50"] < figures["flux_90"] < 8 * RMS
    assert figures["false_fraction"] == 0
    assert figures["ra_offset_arcsec"] == pytest.approx(0, abs=1e-3)
    assert figures["dec_offset_arcsec"] == pytest.approx(0.5, abs=1e-3)
    assert figures["flux_scale"] == pytest.approx(0.5)
    assert "flux scale is 0.500" in capsys.readouterr().out
    assert len(QTable.read("out/field.injections.fits")) == 400
    assert QTable.read("out/field.counts.fits")["Counts"].unit == u.Jy**1.5 / u.sr
    for name, plots in PLOTS_OF_TABLE.items():
        assert Path(f"out/field.{name}.pdf").read_bytes().startswith(b"%PDF")
        for plot in plots:  # a user can draw them again from the files
            axes = Figure().subplots()
            plot(axes, QTable.read(f"out/field.{name}.fits"))
            assert axes.has_data()

    hetutasks.process_image("field.fits", outdir="out", thresh_pix=50, quiet=True)
    assert not Path("out/field.validation.json").exists()  # it was that of another catalogue


def test_an_empty_field_has_a_completeness_and_no_other_figures():
    saved(sky([]))
    Path("other.csv").write_text("RA,DEC,Total_flux\n60,-35,1\n")
    hetutasks.validate("field.fits", reference="other.csv", **QUICK)
    figures = figures_in("field_validation")
    assert figures["flux_50"] == pytest.approx(5 * RMS, rel=0.2)
    assert figures["false_fraction"] is figures["flux_scale"] is None
    assert "too few" in figures["warnings"][0]


@pytest.fixture
def _small_jobs(monkeypatch):
    monkeypatch.setattr(rounds, "_JOB_PIXELS", 200_000)


def recovered(findings, seed=0, **how):
    settings = hf.InjectionSettings(injections=200, seed=seed)
    return hf.measure_completeness(findings, settings, **how).recovered.flux


@pytest.mark.usefixtures("_small_jobs")
def test_workers_and_tiles_change_nothing_and_the_seed_does():
    steps = []
    alone = hf.find_sources(saved(sky()), hetu_do=False, ncores=1)
    expected = recovered(alone, progress=lambda *step: steps.append(step))
    assert len(steps) > 2 and steps == sorted(steps) and steps[-1] == (200, 200)
    for findings in (
        hf.find_sources("field.fits", hetu_do=False, ncores=2),
        hf.find_in_tiles("field.fits", hetu_do=False),
    ):
        np.testing.assert_array_equal(recovered(findings), expected)
    assert not np.array_equal(recovered(alone, seed=1), expected, equal_nan=True)


def test_a_cluster_gives_the_same():
    findings = hf.find_sources(sky(), hetu_do=False, ncores=1)
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        there = recovered(findings, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(there, recovered(findings))


def test_workers_do_not_run_the_callers_script_again():
    Path("script.py").write_text(
        "from hetufinder.survey.pools import run_jobs\n"
        "print(sorted(run_jobs(abs, [-1, -2], scheduler=None, workers=2)))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "[(-2, 2), (-1, 1)]\n", done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "missing.csv"}, "Cannot read the table"),
        ({"reference": "far.csv"}, "No source of the reference lies on field.fits"),
        ({"reference": "far.csv", "flux_column": "S"}, "no column 'S'"),
        ({"reference": "far.csv", "reference_index": -1}, "without reference_frequency"),
        ({"reference": "far.csv", "reference_frequency": 144}, "must be a number, at least 1e"),
        ({"reference_frequency": 144e6}, "no effect without a reference"),
        ({"src_ra_dec": [(60, -35)]}, "blind search"),
        ({"join_galaxies": True}, "needs the network"),
        ({"injections": 5}, "injections must be"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(options, message):
    Path("far.csv").write_text("RA,DEC,Total_flux\n10,20,1\n")
    with pytest.raises(hf.InputError, match=message):
        hetutasks.validate(saved(sky()), **QUICK | options)
    assert sorted(path.name for path in Path().iterdir()) == ["far.csv", "field.fits"]


def test_a_reference_among_the_products_is_not_overwritten():
    hetutasks.process_image(saved(sky()), outdir="out", images=[], hetu_do=False, quiet=True)
    with pytest.raises(hf.InputError, match="never overwritten"):
        hetutasks.validate("field.fits", reference="out/field.srl.fits", outdir="out", **QUICK)


def test_an_image_without_sky_coordinates_is_refused():
    findings = hf.find_sources(hf.RadioImage(sky().data, beam=hf.Beam(4 * u.pix)), hetu_do=False)
    with pytest.raises(hf.InputError, match="sky coordinates"):
        hf.validate_catalogue(findings)
