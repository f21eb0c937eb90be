"""Nothing is lost, and nothing that a user wrote is run."""

import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.io import fits
from regions import Regions

from skies import run, saved, sky, table

WRITE_UNDER_LIMIT = """
import resource, signal, sys, hetufinder
image = hetufinder.process_image("field.fits", quiet=True, hetu_do=False)
image.write_catalog("warm.fits", format="fits", clobber=True)
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
eval(sys.argv[2])
"""


@pytest.mark.parametrize(
    "call",
    [
        "image.export_image('old', clobber=True)",
        "image.write_catalog('old', format='fits', clobber=True)",
        "image.export_image('new')",
    ],
)
@pytest.mark.parametrize("reaction", ["SIG_DFL", "SIG_IGN"])
def test_a_run_that_is_killed_or_fills_the_disk_while_writing_leaves_no_partial_output(
    reaction, call
):
    """At byte 9000 the kernel kills the process or, if it ignores that, fails the write."""
    saved(sky())
    Path("old").write_text("the earlier result")
    done = subprocess.run(
        [sys.executable, "-c", WRITE_UNDER_LIMIT, reaction, call], capture_output=True, text=True
    )
    assert Path("old").read_text() == "the earlier result" and not Path("new").exists()
    drafts = [path for path in Path().glob(".hetufinder-*/**/*") if path.is_file()]
    if reaction == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ and drafts[0].stat().st_size > 0
    else:
        assert "RuntimeError: Cannot write" in done.stderr and not drafts


def test_no_input_is_overwritten_under_any_name():
    image = run(saved(sky()), detection_image=saved(sky(), "det.fits"))
    before = Path("field.fits").read_bytes()
    Path("link.fits").symlink_to("field.fits")
    os.link("field.fits", "hard.fits")
    for name in ("field.fits", "./link.fits", "hard.fits", "det.fits"):
        with pytest.raises(RuntimeError, match="never overwritten"):
            image.export_image(name, clobber=True)
        with pytest.raises(RuntimeError, match="never overwritten"):
            image.write_catalog(name, clobber=True)
        with pytest.raises(RuntimeError, match="is kept"):
            image.save_pars(name)
    image.process(thresh_pix=1e6)
    with pytest.raises(RuntimeError, match="never overwritten"):
        image.write_catalog("field.fits", clobber=True)
    assert Path("field.fits").read_bytes() == before


def test_a_folder_is_replaced_only_if_it_is_a_casa_image_and_not_by_a_file():
    pytest.importorskip("casacore")
    Path("work").mkdir()
    Path("work/notes").write_text("keep")
    Path("data.ms").mkdir()
    Path("data.ms/table.dat").write_text("visibilities")
    Path("data.ms/table.info").write_text("Type = Measurement Set\n")
    image = run(sky())
    for name in ("work", "data.ms"):
        with pytest.raises(RuntimeError, match="is a folder"):
            image.export_image(name, img_format="casa", clobber=True)
    assert Path("work/notes").exists() and Path("data.ms/table.dat").read_text() == "visibilities"


def test_replacing_keeps_a_link_and_the_permissions():
    Path("real").write_text("old")
    Path("real").chmod(0o600)
    Path("link").symlink_to("real")
    run(sky()).export_image("link", clobber=True)
    assert Path("link").is_symlink() and fits.getdata("real").ndim == 4
    assert Path("real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "name", ["a} color=red {b.fits", "x, POINT, 1\nline.fits", "=cmd().fits", "射电 $\\frac$'.fits"]
)
def test_a_file_name_stays_text(name):
    image = run(saved(sky(), name))
    image.write_catalog("r.reg", format="ds9")
    shapes = Regions.read("r.reg")
    assert len(shapes) == 4 and {shape.visual["edgecolor"] for shape in shapes} == {"green"}
    image.write_catalog("m.txt", bbs_patches="single")
    commas = [line.count(",") for line in Path("m.txt").read_text().splitlines()]
    assert commas == [13, 0, 4, 13, 13, 13, 13]
    image.write_catalog("h.csv", format="csv", catalog_type="hetu")
    with Path("h.csv").open(encoding="utf-8", newline="") as file:
        (cell,) = {row["image_filename"] for row in csv.DictReader(file)}
    assert Path(cell).samefile(name) and not cell.startswith("=")
    image.write_catalog("g.csv", format="csv")
    assert len(Path("g.csv").read_text().splitlines()) == 10
    assert table(image, "hetu").meta["INIMAGE"].isascii()
    assert image.show_fit()
