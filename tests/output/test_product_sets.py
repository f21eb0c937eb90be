"""The products of a run replace those of the run before as one set."""

from pathlib import Path

import pytest

import hetufinder as hf
import hetutasks
from hetufinder.output import images
from skies import saved, sky


def contents(folder):
    """Without the log, which every run adds to."""
    paths = Path(folder).iterdir()
    return {path.name: path.read_bytes() for path in paths if path.suffix != ".log"}


def test_a_second_run_removes_what_only_the_first_wrote_and_nothing_of_the_users():
    findings = hf.find_sources(saved(sky()))
    hf.write_products(findings, "out", formats=["fits", "ds9"], images=["rms"])
    Path("out/field.mean.fits").write_text("mine")
    hf.write_products(findings, "out", formats=["fits"], images=[])
    kinds = {name.removeprefix("field.") for name in contents("out")} - {"products.json"}
    assert kinds == {"gaul.fits", "srl.fits", "hetu.fits", "mean.fits"}


def test_a_run_that_fails_while_writing_leaves_the_earlier_set_whole(monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    hf.write_products(hf.find_sources(saved(sky())), "out")
    earlier = contents("out")
    monkeypatch.setattr(images, "_write_planes", fill_the_disk)
    with pytest.raises(RuntimeError, match="No space"):
        hf.write_products(hf.find_sources("field.fits", thresh_pix=50), "out")
    assert contents("out") == earlier


def test_an_image_does_not_replace_the_products_of_another_of_the_same_name():
    Path("other").mkdir()
    hetutasks.process_image(saved(sky()), outdir="out", quiet=True)
    earlier = contents("out")
    with pytest.raises(RuntimeError, match="outdir"):
        hetutasks.process_image(saved(sky(seed=2), "other/field.fits"), outdir="out", quiet=True)
    assert contents("out") == earlier


@pytest.mark.parametrize("task", ["find_diffuse", "classify"])
def test_a_table_never_replaces_an_image(task):
    other = Path(saved(sky(seed=2), "other.fits"))
    before = other.read_bytes()
    with pytest.raises(RuntimeError, match="a table never replaces"):
        getattr(hetutasks, task)(saved(sky()), outfile="other.fits")
    assert other.read_bytes() == before
