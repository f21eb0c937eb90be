"""Scripts for PyBDSF's shell, on standard input."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.io import fits
from astropy.table import Table

from hetufinder.shell.interactive import Prompt, with_brackets
from skies import RMS, saved, sky

SCRIPT = """\
inp process_image
filename = 'field.fits'
hetu_do = False
savefits_rmsim = True
go  # it's the first run
inp write_catalog
format = 'fits'
catalog_type = 'srl'
go
export_image(img_type='rms', outfile='rms.fits')
show_fit
from matplotlib import pyplot
pyplot.savefig('fit.png')
for thresh_pix in (50,
                   200):
    process_image

    outfile = f'{thresh_pix}.fits'
    go write_catalog"""


def piped(script):
    return subprocess.run(
        [sys.executable, "-m", "hetufinder"],
        input=script,
        capture_output=True,
        text=True,
        env=os.environ | {"IPYTHONDIR": "ipython"},
    )


@pytest.fixture
def shell():
    """The variables of a shell, in this process."""
    variables = {}
    Prompt(variables)
    variables.update(filename=saved(sky()), hetu_do=False, catalogs=[], images=[], quiet=True)
    return variables


def test_a_script_writes_what_it_asks_for():
    saved(sky())
    done = piped(SCRIPT)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = [len(Table.read(name)) for name in ("field.pybdsf.srl.fits", "50.fits", "200.fits")]
    assert counts == [4, 3, 2]
    for name in ("rms.fits", "field_pybdsf/background/field.pybdsf.rmsd_I.fits"):
        assert fits.getdata(name).mean() == pytest.approx(RMS, rel=0.1)
    assert Path("fit.png").stat().st_size > 50_000  # an empty figure has under 5,000 bytes


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("filename = 'absent.fits'\ngo\nprint('the end')\n", 1),
        ("1 / 0\nprint('the end')\n", 1),
        ("print('the end')\nrms_box = (40,\n", 1),
        ("print('the end')\nimport sys\nsys.exit(3)\nprint('too far')\n", 3),
        ("print('the end')\nexit\nprint('too far')\n", 0),
    ],
)
def test_the_exit_status_tells_whether_a_script_failed(script, status):
    done = piped(script)
    assert done.returncode == status
    assert "the end" in done.stdout and "too far" not in done.stdout


def test_a_failed_run_leaves_no_earlier_image_to_be_written(shell, capsys):
    shell["go"]()
    shell["process_image"](thresh_pix="high")
    shell["write_catalog"](outfile="stale.bbs")
    assert "No image has been processed" in capsys.readouterr().err
    assert not Path("stale.bbs").exists()


def test_a_file_that_is_kept_counts_as_a_failure():
    prompt = Prompt({})
    prompt.variables["process_image"](saved(sky()), hetu_do=False, catalogs=[], images=[])
    prompt.variables["export_image"]()
    assert not prompt.has_failed
    prompt.variables["export_image"]()
    assert prompt.has_failed


def test_the_options_of_these_tasks_are_saved_and_loaded(shell):
    shell.update(savefits_modelim=True, outdir="out", format="csv")
    for task in ("process_image", "write_catalog"):
        shell["go"](shell[task])
        shell["default"]()
    assert Path("out/field_pybdsf/model/field.pybdsf.model.fits").exists()
    assert (shell["savefits_modelim"], shell["format"]) == (False, "bbs")
    shell["tget"]("process_image")
    shell["tget"]("write_catalog")
    assert (shell["savefits_modelim"], shell["format"]) == (True, "csv")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tput 'my #1.parset'\n", "tput('my #1.parset')\n"),
        ("inp batch  # a comment\n", "inp('batch')\n"),
        ("write_catalog srcroot='a #b'\n", "write_catalog(srcroot='a #b')\n"),
        ("if True:\n    go\n", "if True:\n    go()\n"),
        ("default = 3\n", "default = 3\n"),
        ("text = '''\ngo\n'''\n", "text = '''\ngo\n'''\n"),
    ],
)
def test_commands_need_no_brackets(typed, meant):
    assert "".join(with_brackets(typed.splitlines(keepends=True))) == meant
