"""Injected sources are smeared as the image's own are."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hetufinder as hf
import skies
from hetufinder.sky.gaussians import render
from hetufinder.sky.psf import PsfMap, node_grid
from hetufinder.validate.area import measure_area
from hetufinder.validate.injection import plan_injections
from hetufinder.validate.search import searched_images


def test_an_injected_point_has_the_local_psfs_peak_and_its_whole_flux():
    findings = hf.find_sources(skies.sky([]), hetu_do=False)
    geometry = findings.image.geometry
    last_column = geometry.size[1] - 1
    # The PSF's area rises from one beam at the left edge to two at the right.
    excess = node_grid(geometry)[0][..., None] / last_column * geometry.beam_px
    psf = PsfMap(geometry, excess, "made up")
    images = searched_images(findings)
    settings = hf.InjectionSettings(injections=500, injection_sizes=[])
    points = plan_injections(images, measure_area(images), 5.0, settings, psf)

    peaks = points.parts()[..., 0].sum(axis=1)
    assert_allclose(peaks, points.flux / (1 + points.x.clip(0, last_column) / last_column), 1e-3)
    centred = replace(points[[np.argmax(points.x)]], x=np.array([32.0]), y=np.array([32.0]))
    flux = render(centred.parts()[0], (64, 64)).sum() / geometry.beam_area_px
    assert flux == pytest.approx(centred.flux[0], rel=1e-3)
