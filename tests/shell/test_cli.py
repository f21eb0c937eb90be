import inspect
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import numpy
import pytest
from astropy.table import Table

import hetutasks
from hetufinder.shell.cli import main
from skies import FIELDS, needs_shared, saved, sky


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_parset_with_an_override_writes_the_usual_products(capsys):
    saved(sky())
    Path("my.parset").write_text("filename = field.fits\nthresh_pix = 500\n")
    assert main(["process_image", "my.parset", "thresh_pix=50"]) == 0
    assert "3 Gaussians in 3 sources" in capsys.readouterr().out
    assert len(Table.read("field_hetufinder/field.hetu.fits")) == 3
    kinds = ["gaul", "srl", "hetu", "rms", "gaus_resid", "source_mask", "sky_model", "sky_resid"]
    assert {f"field.{kind}.fits" for kind in kinds} | {"field.hetu.reg"} <= set(
        names("field_hetufinder")
    )


@pytest.mark.parametrize("name", ["default", "lotss", "meerkat", "askap", "first", "clean_mask"])
def test_a_shipped_parset_can_be_listed_copied_and_run(name, capsys):
    assert main(["parsets"]) == 0 and f"{name}.parset" in capsys.readouterr().out
    assert [main(["parsets", f"{name}.parset"]) for _ in range(2)] == [0, 1]
    assert main(["process_image", f"{name}.parset", saved(sky(size=(640, 640)))]) == 0
    assert " 4 islands" in capsys.readouterr().out


def test_a_parset_chains_steps_and_is_checked_before_any_runs(capsys):
    text = """
        name = deep
        steps = [find, make_skymodel, join]
        filename = field.fits
        thresh_pix = 50
        make_skymodel.outdir = ${name}_model
        [find]
        type = process_image
        outdir = ${name}
        [join]
        type = associate
        catalog = ${find.outdir}/field.gaul.fits
        outfile = joined.csv
    """
    saved(sky())
    Path("chain.parset").write_text(text + "tresh_pix = 7")
    assert main(["chain.parset"]) == 1 and not Path("deep").exists()
    assert "chain.parset, line 14: Unknown option 'tresh_pix'. Did you" in capsys.readouterr().err
    Path("chain.parset").write_text(text)
    assert main(["chain.parset", "name=wide", "find.thresh_pix=5"]) == 0
    assert len(Table.read("joined.csv")) == 4 and len(Table.read("joined.sources.csv")) == 4
    assert "_h4" not in Path("wide_model/field.skymodel").read_text()


@pytest.mark.parametrize("options", [["rms_box=40,10", "beam=.003,.002,5"], ["stop_at=isl"]])
def test_the_saved_parset_repeats_the_run(options):
    assert main(["process_image", saved(sky(), "it's, here.fits"), "outdir=a", *options]) == 0
    (record,) = Path("a").glob("*.used.parset")
    assert (
        f"numpy {numpy.__version__}" in record.read_text()
        and "thresh_isl = 3.0" in record.read_text()
    )
    assert main([str(record), "outdir=b"]) == 0
    products = [name for name in names("a") if name.endswith(".fits")]
    assert products and all(
        Path("a", n).read_bytes() == Path("b", n).read_bytes() for n in products
    )


def test_a_task_is_a_function_and_writes_empty_tables():
    assert inspect.signature(hetutasks.process_image).parameters["thresh_pix"].default == 5
    image = hetutasks.process_image(
        saved(sky([])), outdir="out", catalogs="srl", formats="fits", images=[]
    )
    assert image.nsrc == 0 and len(Table.read("out/field.srl.fits")) == 0
    hetutasks.process_image("field.fits", stop_at="isl", outdir="masks")
    assert "field.island_mask.fits" in names("masks")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["process_image", "missing.fits"], "missing.fits does not exist"),
        (["process_image"], "filename="),
        (["process_image", "field.fits", "tresh_pix=5"], "Did you mean 'thresh_pix'"),
        (["process_image", "field.fits", "thresh_pix", "=", "5"], "neither a file nor key=value"),
        (["process_image", "no.parset"], "Cannot read the parset"),
        (["process_image", "field.fits", "formats=bbs", "catalogs=srl"], "needs gaul"),
        (["process_image", "field.fits", "outdir=field.fits/x"], "field.fits"),
        (["proces_image"], "Did you mean 'process_image'"),
        (["run", "no.py"], "script that exists"),
    ],
)
def test_a_mistake_is_one_line_and_a_failing_exit(words, message, capsys):
    saved(sky())
    assert main(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and names(".") == ["field.fits"]


def test_help_imports_nothing_heavy_and_the_main_job_no_torch():
    code = (
        "import sys; from hetufinder.shell.cli import main; main(sys.argv[1:]); "
        "print(sorted({'numpy', 'torch', 'detectron2'} & set(sys.modules)))"
    )
    for words, heavy in (
        (["--help"], "[]"),
        (["process_image", "--help"], "[]"),
        (["process_image", saved(sky())], "['numpy']"),
    ):
        done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
        assert done.stdout.splitlines()[-1] == heavy and not done.stderr


def test_a_terminal_gets_a_progress_bar():
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(
        [sys.executable, "-m", "hetufinder", "process_image", saved(sky())],
        stderr=terminal,
        check=True,
    )
    shown = os.read(reader, 10**5).decode()
    os.close(reader), os.close(terminal)
    assert "Gaussians" in shown and "HeTu-v2" in shown


def test_the_demo_writes_every_product_and_keeps_a_strangers_file():
    for _ in range(2):
        image = hetutasks.demo()
    assert {"cs", "fr1", "fr2"} <= {source.label for source in image.sources}
    assert {
        "demo.overview.png",
        "demo.report.html",
        "demo.gaul.skymodel",
        "demo.hetu.csv",
        "demo.sky_model.fits",
    } <= set(names("hetufinder_demo"))
    saved(sky(), "demo.fits")
    with pytest.raises(RuntimeError, match="is kept"):
        hetutasks.demo(outdir=".")


@needs_shared
@pytest.mark.parametrize("path", sorted(FIELDS.rglob("*.fits.gz")), ids=lambda path: path.name)
def test_every_real_field_runs(path):
    image = hetutasks.process_image(path, outdir="out", quiet=True)
    rows = Table.read(next(Path("out").glob("*.hetu.fits")), mask_invalid=False)
    assert len(rows) > 0 and (rows["err_int_flux"] > 0).all()
    # A source that is centred beyond the edge has no Gaussian, but its island has flux.
    most = max(image.total_flux_gaus, sum(island.total_flux for island in image.islands))
    assert 0.5 * image.total_flux_gaus < rows["int_flux"].sum() < 1.5 * most
