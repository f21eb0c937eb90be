"""What users stored with commit fe99855 opens. The files in stored/ were written by that commit."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.table import Table

import hetufinder
import hetutasks
from hetufinder.segment.backends import load_backend
from skies import double, released_model, sky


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


def test_an_onnx_model_runs_with_the_shipped_calibration():
    model = released_model("hetu-small.onnx")
    assert load_backend(model).calibration == load_backend(None).calibration
    rows = hetufinder.find_sources(sky([*double(104, 96), (30, 160, 0.01)]), hetu_model=model)
    assert list(rows.physical_sources["label"]) == ["fr2", "cs"]
