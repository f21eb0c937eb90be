"""Beside the real PyBDSF, and in its place."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import hetufinder
from hetutasks import compare
from skies import needs_shared, run, saved, sky, yardstick

needs_pybdsf = pytest.mark.skipif(not find_spec("bdsf"), reason="PyBDSF is not installed")

SCRIPT = """
import multiprocessing, subprocess, sys
import bdsf
from bdsf.image import Image

def count(name):
    image = bdsf.process_image(name, quiet=True)
    return isinstance(image, Image), type(image).__module__, image.nsrc

if __name__ == "__main__":
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(count, sys.argv[1:]), flush=True)
    subprocess.run([sys.executable, "-c", "import bdsf; print(bdsf.process_image.__module__)"])
    sys.exit(7)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_run_stands_in_for_bdsf_in_the_script_and_its_workers():
    Path("script.py").write_text(SCRIPT)
    done = python("-m", "hetufinder", "run", "script.py", saved(sky()))
    assert done.stdout.splitlines() == ["[(True, 'hetufinder.compat.image', 4)]"] * 2 + [
        "hetufinder.compat.image"
    ]
    assert done.returncode == 7


@needs_pybdsf
def test_a_plain_import_hides_nothing_and_a_late_registration_is_refused():
    done = python(
        "-c",
        "import hetufinder as h; h.process_image; import bdsf; "
        "print(bdsf.process_image.__module__); h.register_as_bdsf()",
    )
    assert done.stdout.strip() == "bdsf" and "PyBDSF is already imported" in done.stderr


@needs_pybdsf
def test_compare_reports_matches_and_what_only_one_finds():
    figures = compare(saved(sky()), thresh="hard", frequency=1e9, rms_box=(40, 10), ncores=1)
    assert figures == json.loads(Path("field_compare/summary.json").read_text())
    assert (figures["matched"], figures["only_pybdsf"], figures["only_hetufinder"]) == (4, 0, 0)
    assert (
        figures["median_flux_ratio"] == pytest.approx(1, abs=0.02)
        and figures["island_overlap"] > 0.95
    )
    assert len(Path("field_compare/matched.csv").read_text().splitlines()) == 5
    assert Path("field_compare/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert (
        compare(saved(sky([])), thresh="hard", frequency=1e9, ncores=1)["median_flux_ratio"] is None
    )


@needs_pybdsf
@pytest.mark.parametrize("hertz", [1.4e9, None])
def test_compare_gives_pybdsf_the_frequency_that_it_cannot_read(hertz):
    options = {"thresh": "hard", "rms_box": (40, 10), "trim_box": (20, 200, 10, 180), "ncores": 1}
    figures = compare(saved(sky(RESTFRQ=hertz)), report=bool(hertz), hetu_do=False, **options)
    assert (figures["matched"], figures["regions"], figures["regions_that_disagree"]) == (4, 4, 0)
    assert Path("field_compare/report.html").exists() == bool(hertz)


@needs_pybdsf
def test_save_files_pass_both_ways():
    run(saved(sky()), thresh_pix=50, thresh="hard", frequency=1e9).save_pars("ours.sav")
    done = python(
        "-c",
        "import bdsf; i = bdsf.process_image('ours.sav', ncores=1); print(i.nsrc); "
        "i.save_pars('theirs.sav')",
    )
    assert "3" in done.stdout.splitlines(), done.stderr
    assert hetufinder.process_image("theirs.sav").nsrc == 3


@needs_shared
@needs_pybdsf
@pytest.mark.skipif(not find_spec("lsmtool"), reason="LSMTool is not installed")
def test_lsmtool_keeps_the_same_components_as_with_pybdsf():
    script = Path(__file__).parents[1] / "benchmarks/lsmtool_filter.py"
    done = python(str(script), "--size", "640", "--seeds", "21")
    assert done.returncode == 0, done.stderr
    (figures,) = json.loads(done.stdout)
    assert 0.2 < figures["sources_kept"] < 0.8
    assert figures["clean_components_agree"] > 0.98 and figures["sources_agree"] > 0.97


@needs_shared
@pytest.mark.skipif(not find_spec("lsmtool"), reason="LSMTool is not installed")
@pytest.mark.parametrize(
    ("script", "verdict"), [("run_recipes.py", "14 of 14"), ("header_cases.py", "67 of 67")]
)
def test_the_yardstick(script, verdict):
    done = subprocess.run(yardstick(script, "hetufinder"), capture_output=True, text=True)
    assert verdict in done.stdout, done.stdout
