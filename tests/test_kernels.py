"""The quick ways of doing things give what the plain ways give."""

import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table as Read
from numba.extending import is_jitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hetufinder
from hetufinder.catalog.columns import Columns
from hetufinder.catalog.outlines import outlines, rings_around
from hetufinder.catalog.physical_list import decoded, run_lengths
from hetufinder.compat.progress import compile_notice
from hetufinder.core import jit
from hetufinder.detect.mesh import clipped_mesh
from hetufinder.output.formats import fits as fits_table
from hetufinder.segment.resampling import DownsampledInput, NetworkInput
from hetufinder.sky.flood import connected
from hetufinder.sky.gaussians import render, sampled, shape_of
from skies import sky

SECOND_RUN = """
import sys, hetutasks
from numba.core import event
with event.install_recorder("numba:compile") as compiling:
    hetutasks.process_image("field.fits", quiet=True)
print(len(compiling.buffer), "scipy.linalg" in sys.modules)
"""


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def segments(rng):
    plane = ndimage.gaussian_filter(rng.normal(size=(90, 70)), 1).astype("f4")
    return connected(plane, edge=0.15, peak=0.15)


def test_a_later_process_compiles_nothing_and_loads_no_compiler():
    sky([(40, 50, 0.02), (46, 50, 0.02)], seed=1).writeto("field.fits")
    for _ in range(2):
        said = subprocess.run([sys.executable, "-c", SECOND_RUN], capture_output=True, check=True)
    assert said.stdout.split() == [b"0", b"False"]


def test_a_callers_garbage_is_still_collected_after_the_import():
    script = """if True:
        import gc, weakref, hetufinder
        class Cycle: pass
        cycle = Cycle()
        cycle.own = cycle
        reference = weakref.ref(cycle)
        hetufinder.Beam
        del cycle
        gc.collect()
        assert gc.isenabled() and reference() is None
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_drawn_gaussians_are_exponentials(rng):
    shapes = shape_of(rng.uniform(4, 30, 9), rng.uniform(1, 4, 9), rng.uniform(0, 180, 9))
    gaussians = np.column_stack([np.ones(9), rng.uniform(-9, 309, (9, 2)), shapes])
    y, x = np.indices((300, 280))
    expected = sum(
        np.exp(-(yy * (x - u) ** 2 - 2 * xy * (x - u) * (y - v) + xx * (y - v) ** 2) / (2 * det))
        for _, u, v, xx, xy, yy in gaussians
        for det in [xx * yy - xy**2]
    )
    assert_allclose(render(gaussians, x.shape), expected, atol=2e-7)
    some = rng.permutation(x.size)[:5000]
    assert_allclose(sampled(gaussians, x.flat[some], y.flat[some]), expected.flat[some], atol=2e-7)


def test_the_mode_of_a_box_comes_from_its_true_median(rng):
    plane = (rng.normal(size=(120, 120)) + 0.5 * rng.exponential(size=(120, 120))).astype("f4")
    mesh = clipped_mesh(plane, np.s_[0:120, 0:120], (120, 120), kappa=30, least_pixels=1)
    assert mesh.mean[0, 0] == pytest.approx(2.5 * np.median(plane) - 1.5 * plane.mean(), abs=5e-3)


def test_the_nearest_segment(rng, segments):
    x, y = rng.integers(0, 70, (2, 200))
    ids, gaps = segments.nearest(x, y)
    assert_allclose(gaps, ndimage.distance_transform_edt(~segments.covered())[y, x])
    for u, v, n, gap in zip(x, y, ids, gaps, strict=True):
        assert gap in np.hypot(segments.x - u, segments.y - v)[segments.span(n)]


def test_masks_coded_and_outlined_together_are_those_done_one_by_one(segments):
    assert len(segments) > 20
    for n, (runs, rings) in enumerate(zip(run_lengths(segments), outlines(segments), strict=True)):
        y, x = decoded("-".join(map(str, segments.boxes[n])), runs)
        assert_array_equal(np.sort(70 * y + x), segments.index[segments.span(n)])
        assert sum(map(int, runs.split())) == segments.mask(n).size and "0" not in runs.split()[1:]
        alone = [(ring + segments.boxes[n, :2]).tolist() for ring in rings_around(segments.mask(n))]
        assert sorted(ring.tolist() for ring in rings) == sorted(alone)


def test_the_view_is_a_cubic_interpolation_and_its_coarse_form_keeps_places(rng):
    y, x = np.indices((200, 220))
    matrix, offset = np.eye(2) * 0.8 + rng.uniform(-0.1, 0.1), rng.uniform(0, 5, 2)
    view = NetworkInput(((x / 50) ** 3 - x * y**2 / 1e5).astype("f4"), matrix, offset, (160, 170))
    down, across = np.mgrid[50:110, 40:110]
    u, v = np.tensordot(view.inverse, [across, down, np.ones_like(down)], 1)
    assert_allclose(view.tile(40, 50, 70, 60), (u / 50) ** 3 - u * v**2 / 1e5, atol=1e-4)
    blob = NetworkInput(
        np.exp(-((x - 110) ** 2 + (y - 90) ** 2) / 50, dtype="f4"), matrix, offset, (0, 0)
    )
    for shrink in (3, 9):
        centre = ndimage.center_of_mass(DownsampledInput(blob, shrink).tile(0, 0, 64, 70))[::-1]
        assert_allclose((np.array(centre) + 0.5) * shrink - 0.5, blob.from_image(110, 90), atol=0.1)


@pytest.mark.parametrize("padded_bytes", [10, 1000])
@pytest.mark.parametrize("rows", [0, 3])
def test_astropy_reads_and_approves_our_tables(monkeypatch, padded_bytes, rows):
    monkeypatch.setattr(fits_table, "_MAX_PADDED_BYTES", padded_bytes)
    columns = {
        "n": np.array([1, -2, 3]),
        "first": np.array(["a", "bcdef", "g h"], object),
        "flux": np.array([1.5, np.inf, -1e-300]),
        "flag": np.array([True, False, True]),
        "second": np.array(["1234567", "8", "90"]),
    }
    table = Columns(columns, dict.fromkeys(columns, "") | {"flux": "Jy"}).select(np.arange(rows))
    fits_table.write_fits_table(
        Path("t.fits"), table, {"A": (1.5, "why"), "COMMENT": ["long " * 30]}
    )
    with fits.open("t.fits") as hdus:
        hdus.verify("exception")
        for name, values in table.columns.items():
            found = list(hdus[1].data[name])
            if values.dtype.kind in "UO":
                found = ["".join(np.ravel(np.asarray(cell))) for cell in found]
            assert found == values.tolist()
    assert Read.read("t.fits", format="fits")["flux"].unit == "Jy"


def test_a_caller_keeps_its_changes_to_a_mapped_file():
    sky([]).writeto("field.fits")
    with fits.open("field.fits") as hdus:
        hdus[0].data += sky([(60, 60, 0.1)], seed=2).data
        changed = hdus[0].data.copy()
        assert hetufinder.process_image(hdus, quiet=True, hetu_do=False).nsrc == 1
        assert_array_equal(hdus[0].data, changed)


@pytest.mark.parametrize("quiet", [False, True])
def test_compiling_is_announced_once(capsys, quiet):
    with compile_notice(quiet=quiet):
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling for this machine") == (not quiet)


def test_a_helper_of_kernels_can_be_called_from_python():
    assert jit.subkernel(lambda x: 2 * x)(21) == 42


def test_no_kernel_calls_one_whose_cached_form_cannot_be_linked():
    calls = []
    for path in sorted(jit._PACKAGE.glob("*/*.py")):
        if "kernel\ndef" in path.read_text():
            names = vars(import_module(f"hetufinder.{path.parent.name}.{path.stem}"))
            for caller in filter(is_jitted, names.values()):
                used = map(names.get, caller.py_func.__code__.co_names)
                calls += [callee for callee in used if is_jitted(callee)]
    stored = {getattr(callee._cache, "_impl_class", None) for callee in calls}
    assert stored == {None, jit._Stored}


def test_a_change_to_any_helper_changes_the_folder_of_compiled_kernels(monkeypatch):
    shutil.copytree(jit._PACKAGE, "copy", ignore=shutil.ignore_patterns("__pycache__", "hetu-*"))
    monkeypatch.setattr(jit, "_PACKAGE", Path("copy"))
    with_kernels = [
        path for path in Path("copy").rglob("*.py") if "kernel\ndef" in path.read_text()
    ]
    hashes = {jit.source_hash.__wrapped__()}
    for path in with_kernels:
        path.write_text(path.read_text() + "# changed\n")
        hashes.add(jit.source_hash.__wrapped__())
    assert len(hashes) == len(with_kernels) + 1 > 10
