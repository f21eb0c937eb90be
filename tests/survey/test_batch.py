import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import hetufinder as hf
import hetutasks
from hetufinder.survey import batch
from hetufinder.survey.merging import ImageCatalogue, merged_catalogue
from hetufinder.survey.pools import run_jobs
from skies import blob, double, saved, sky

LIGHT = {"catalogs": "hetu", "formats": "fits", "images": [], "quiet": True}
COMMAND = [
    sys.executable,
    "-m",
    "hetufinder",
    "batch",
    "inputs=in/*.fits",
    "catalogs=hetu",
    "images=[]",
]


def images(count):
    Path("in").mkdir()
    for n in range(count):
        saved(sky(seed=n, CRVAL1=10.0 + n), f"in/{n:02}.fits")


def same(first, second):
    """Kernels that were just compiled and those from the cache may round the last bit apart."""
    return fits.FITSDiff(first, second, rtol=1e-12).identical


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


def records(folder):
    return list(Path(folder).glob("*/record.json"))


@pytest.mark.parametrize(
    ("x", "sigma", "is_kept"), [(108.5, 4, False), (108.5, 8, True), (130, 4, True)]
)
def test_a_row_of_a_shallow_image_is_dropped_only_as_noise_on_a_wing(x, sigma, is_kept):
    source = (100, 100, 0.02)
    shallow_sky = sky([], seed=2)
    shallow_sky.data *= 5
    shallow_sky.data += blob(shallow_sky.shape, *source) + blob(shallow_sky.shape, x, 100, 0.004)
    deep, shallow = (
        ImageCatalogue.of(hf.find_sources(hdu, hetu_do=False, thresh_isl=4), name)
        for name, hdu in {"deep": sky([source]), "shallow": shallow_sky}.items()
    )
    _, rms = shallow.columns["local_rms"]
    shallow.columns["peak_flux"][1] = sigma * rms
    names = merged_catalogue([deep, shallow])["image_filename"]
    assert list(names) == (["deep", "shallow"] if is_kept else ["deep"])


def test_overlapping_images_give_each_source_once_and_the_uncut_copy():
    hdu = sky([*double(200, 100), (60, 60, 0.01), (170, 30, 0.02), (330, 150, 0.03)], (200, 400))
    for name, (x0, x1) in {"left": (0, 205), "right": (140, 400), "middle": (150, 260)}.items():
        cards = hdu.header.copy()
        cards["CRPIX1"] -= x0
        fits.writeto(f"{name}.fits", hdu.data[:, x0:x1], cards)
    rows = Table.read(hetutasks.batch("*.fits", ncores=1, **LIGHT), character_as_bytes=False)
    rows.sort("int_flux")
    assert list(rows["int_flux"]) == pytest.approx([0.01, 0.02, 0.03, 0.061], abs=2.5e-3)
    assert rows["label"][3] == "fr2" and rows["image_filename"][3] != "left.fits"
    assert WCS(hdu.header).world_to_pixel_values(rows["ra"][1], rows["dec"][1]) == pytest.approx(
        (170, 30), abs=0.1
    )


def test_a_bad_file_stops_nothing_and_a_rerun_repeats_only_what_changed():
    images(4)
    Path("in/02.fits").write_text("not an image")

    def rerun(**options):
        before = {path: path.stat().st_mtime_ns for path in records("out")}
        hetutasks.batch("in/*.fits", outdir="out", ncores=1, **LIGHT | options)
        return sorted(
            p.parent.name for p in records("out") if before.get(p) != p.stat().st_mtime_ns
        )

    with pytest.raises(RuntimeError, match=r"1 of 4 images failed.*02\.fits"):
        rerun()
    assert list(Table.read("out/outcomes.csv")["outcome"]) == ["ok", "ok", "failed", "ok"]
    assert len(Table.read("out/catalog.fits")) == 12
    saved(sky(CRVAL1=99.0), "in/02.fits")
    saved(sky([], CRVAL1=11.0), "in/01.fits")
    Path("out/03/03.hetu.fits").unlink()
    assert rerun() == ["01", "02", "03"] and rerun() == []
    assert len(rerun(thresh_pix=50)) == 4 and len(Table.read("out/catalog.fits")) == 9


def test_an_untidy_list_gives_the_same_as_a_pattern_and_like_names_do_not_collide():
    images(2)
    Path("other").mkdir()
    saved(sky(), "other/00.fits")
    Path("list.txt").write_bytes(
        b'\xef\xbb\xbf# mine\r\n  in\\00.fits \r\n\r\n"in/01.fits"\r\nother/00.fits # '
        b"too\r\nin/00.fits"
    )
    listed = hetutasks.batch("list.txt", outdir="a", ncores=1, **LIGHT)
    assert (
        listed.read_bytes()
        == hetutasks.batch(["in/*.fits", "other/*"], outdir="b", ncores=1, **LIGHT).read_bytes()
    )
    assert len(records("a")) == 3 and len(Table.read(listed)) == 12


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core starts no workers")
@pytest.mark.parametrize(("side", "needs_workers"), [(200, False), (1600, True)])
def test_only_a_batch_that_is_worth_it_starts_workers(monkeypatch, side, needs_workers):
    """A large image could run out of memory, so it is kept apart however small its file is."""
    pools = []

    def counted(*arguments, scheduler, workers):
        pools.append(workers)
        return run_jobs(*arguments, scheduler=scheduler, workers=workers)

    monkeypatch.setattr(batch, "run_jobs", counted)
    padded = sky()
    padded.data = np.pad(padded.data, (0, side - 192), constant_values=np.nan)
    for name, hdu in {"a.fits": sky(), "b.fits.gz": padded}.items():
        saved(hdu, name)
    assert Path("b.fits.gz").stat().st_size < 2**18
    assert len(Table.read(hetutasks.batch("*.fits*", ncores=2, **LIGHT))) == 4
    assert pools == [2 if needs_workers else 1]


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core runs no cluster")
def test_a_local_batch_opens_no_port_and_resumes_after_a_kill():
    images(40)
    serial = hetutasks.batch("in/*.fits", outdir="serial", ncores=1, **LIGHT)
    with subprocess.Popen([*COMMAND, "outdir=out", "ncores=2"], start_new_session=True) as child:
        try:
            wait_for(lambda: len(records("out")) > 3)
            family = [
                psutil.Process(child.pid),
                *psutil.Process(child.pid).children(recursive=True),
            ]
            hosts = {
                c.laddr.ip
                for process in family
                for c in process.net_connections()
                if c.status == "LISTEN"
            }
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    assert not hosts and len(records("out")) < 40
    subprocess.run([*COMMAND, "outdir=out", "ncores=2"], check=True)
    assert same("out/catalog.fits", serial)


def test_a_cluster_that_loses_a_worker_gives_the_serial_result_for_a_batch_and_for_tiles():
    import json

    images(40)
    serial = hetutasks.batch("in/*.fits", outdir="serial", ncores=1, **LIGHT)
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        str(Path("s.json").absolute()),
    ]
    with ExitStack() as stack:

        def start(*words):
            child = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *words, *local],
                    cwd="in",
                    stderr=subprocess.DEVNULL,
                )
            )
            stack.callback(child.kill)
            return child

        start("scheduler", "--port", "0")
        doomed, _ = (start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2))
        wait_for(lambda: Path("s.json").exists() and Path("s.json").stat().st_size)
        address = json.loads(Path("s.json").read_text())["address"]
        with subprocess.Popen([*COMMAND, "outdir=out", f"scheduler={address}"]) as batch:
            wait_for(lambda: len(records("out")) > 8)
            doomed.kill()
        assert batch.returncode == 0 and same("out/catalog.fits", serial)
        hetutasks.process_image(
            "in/00.fits", outdir="tiles", tile_size=128, scheduler=address, **LIGHT
        )
    tiled, whole = (Table.read(f"{folder}/00.hetu.fits") for folder in ("tiles", "serial/00"))
    assert np.allclose(tiled["int_flux"], whole["int_flux"], rtol=1e-6)
