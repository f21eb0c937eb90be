"""What users stored with commit fe99855 opens. The files in stored/ were written by that commit."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.table import Table

import hetufinder
import hetutasks
from hetufinder.segment.backends import SHIPPED_CHECKPOINT, SHIPPED_MODEL


@pytest.fixture(autouse=True)
def stored_files(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / "fe99855", tmp_path, dirs_exist_ok=True)


def test_a_save_file():
    image = hetufinder.process_image("field.sav", quiet=True)
    assert (image.opts.thresh_pix, image.opts.rms_box, image.opts.outdir) == (7, (16, 5), "logs")
    assert image.nsrc > 0


def test_a_used_parset():
    command = [sys.executable, "-m", "hetufinder", "field.process_image.used.parset"]
    subprocess.run(command, check=True)
    assert "thresh_isl = 4" in Path("masks/field.process_image.used.parset").read_text()
    assert Path("masks/field.rms.fits").exists()


def test_a_batch_folder():
    earlier = Table.read("batch/catalog.fits")
    merged = hetutasks.batch("field.fits", outdir="batch", catalogs="hetu", images=[], ncores=1)
    assert list(Table.read(merged)["int_flux"]) == pytest.approx(earlier["int_flux"], rel=0.05)
    assert list(Table.read("batch/outcomes.csv")["outcome"]) == ["ok"]


def test_the_shipped_model_and_checkpoint_are_those_of_that_commit():
    """Other tests run both files. Before you replace them, keep small ones of theirs in stored/."""
    digests = [
        hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in (SHIPPED_MODEL, SHIPPED_CHECKPOINT)
    ]
    assert digests == ["b06f7ce32909149c", "11a072058b8b53d9"]
    image = hetufinder.process_image("field.fits", hetu_model=str(SHIPPED_MODEL), quiet=True)
    assert image.nsrc > 0
