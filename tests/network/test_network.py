"""The network on detectron2, its ONNX export, and training. Imports wait for the skip."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hetutasks
from hetufinder.segment.backends import SHIPPED_CHECKPOINT, load_backend
from hetufinder.sky.classes import COMPACT
from hetufinder.sky.gaussians import shape_of
from hetufinder.training.artefacts import correlated_noise
from hetufinder.training.closeups import training_closeups
from hetufinder.training.showcase import populate
from hetufinder.training.stamps import observe
from skies import blob, double, released_model, run, sky, table


def tile(size, compact, extended):
    rng, beam, side = np.random.default_rng(1), shape_of(3, 3, 0), max(size)
    sources = populate(rng, side, beam, compact=compact, extended=extended)
    return np.ascontiguousarray(
        observe(sources, correlated_noise(rng, side, beam))[: size[0], : size[1]], "f4"
    )


TILES = {
    "none": (lambda: np.zeros((32, 64), "f4"), range(1)),
    "one": (lambda: blob((96, 32), 15, 50, 30, beam=(3, 3, 0)).astype("f4"), range(1, 2)),
    "some": (lambda: tile((192, 192), 6, 3), range(5, 40)),
    "many": (lambda: tile((448, 672), 400, 40), range(200, 999)),
}


@pytest.fixture(scope="module")
def fresh_export(tmp_path_factory):
    from hetufinder.network.checkpoint import load_checkpoint
    from hetufinder.network.export import export_onnx

    path = tmp_path_factory.mktemp("x") / "m.onnx"
    export_onnx(load_checkpoint(SHIPPED_CHECKPOINT)[0], load_backend(None).calibration, path)
    return str(path)


def in_the_order_of(wanted, boxes, classes, coarse, fine):
    """Instances come best first, and rounding may swap two of equal score."""
    assert len(boxes) == len(wanted)
    order = np.array([np.abs(boxes - box).sum(axis=1).argmin() for box in wanted], int)
    extended = classes.argmax(axis=1) != COMPACT
    refined = (np.cumsum(extended) - 1)[order[extended[order]]]
    return boxes[order], classes[order], coarse[order], fine[refined]


@pytest.mark.parametrize("name", TILES)
def test_onnx_and_torch_give_the_same_instances(name, fresh_export):
    make, counts = TILES[name]
    expected = load_backend(str(SHIPPED_CHECKPOINT)).run(make())
    assert len(expected[0]) in counts
    for model in (None, fresh_export):
        outputs = in_the_order_of(expected[0], *load_backend(model).run(make()))
        for found, wanted in zip(outputs, expected, strict=True):
            assert found.shape == wanted.shape
            assert np.sum(np.abs(found - wanted) > 1e-3) <= 1e-4 * found.size  # ties among nodes


@pytest.mark.parametrize("count", [1, 7])
def test_onnx_and_torch_judge_closeups_alike(count, fresh_export):
    pairs, _, _, sources, _ = (one[:count] for one in training_closeups(np.random.default_rng(2)))
    wanted = load_backend(str(SHIPPED_CHECKPOINT))
    for found in map(load_backend, (None, fresh_export)):
        assert found.links(pairs).shape == (count,) and found.labels(sources).shape == (count, 6)
        assert_allclose(found.links(pairs), wanted.links(pairs), atol=1e-3)
        assert_allclose(found.labels(sources), wanted.labels(sources), atol=1e-3)


def test_the_boxes_and_scores_are_those_of_detectron2s_own_layers():
    import torch
    from detectron2.structures import Boxes, ImageList, pairwise_iou

    from hetufinder.network.checkpoint import load_checkpoint

    model, snr = load_checkpoint(SHIPPED_CHECKPOINT)[0].eval(), TILES["some"][0]()
    boxes, classes, *_ = load_backend(None).run(snr)
    with torch.no_grad():
        images = ImageList(torch.from_numpy(snr)[None, None], [snr.shape])
        features = model.backbone(images.tensor)
        (
            model.roi_heads.box_predictor.test_nms_thresh,
            model.roi_heads.box_predictor.test_topk_per_image,
        ) = 1.0, -1
        (theirs,) = model.roi_heads._forward_box(
            features, model.proposal_generator(images, features)[0]
        )
    sure = classes.max(axis=1) > 0.9
    overlap = pairwise_iou(Boxes(torch.from_numpy(boxes[sure])), theirs.pred_boxes).numpy()
    same = (overlap > 0.999) & (
        np.abs(theirs.scores.numpy() - classes.max(axis=1)[sure, None]) < 1e-3
    )
    assert sure.sum() > 3 and same.any(axis=1).all()


def test_inference_makes_no_tensor_on_the_default_device():
    """On a GPU the default device is not the model's. Here the default one holds no data."""
    import torch

    backend, snr = load_backend(str(SHIPPED_CHECKPOINT)), TILES["some"][0]()
    with torch.device("meta"):
        outputs = backend.run(snr)
    for found, wanted in zip(outputs, backend.run(snr), strict=True):
        assert np.array_equal(found, wanted)


def test_overlaps_are_detectron2s():
    import torch
    from detectron2.structures import Boxes, pairwise_iou

    from hetufinder.network.proposals import overlaps

    corners = torch.rand(2, 40, 2, generator=torch.Generator().manual_seed(1))
    boxes = torch.cat([corners[0], corners.sum(dim=0)], dim=1)
    assert_allclose(
        overlaps(boxes[:5], boxes.T), pairwise_iou(Boxes(boxes[:5]), Boxes(boxes)), atol=1e-6
    )


def test_a_nodes_children_are_its_quadrants():
    import torch

    from hetufinder.network.transfiner import cell_centres, children

    nodes = torch.tensor([[0, 30, 783]])
    quadrants = cell_centres(children(nodes, 28), 56).reshape(4, 3, 2)
    assert_allclose(quadrants.mean(dim=0), cell_centres(nodes, 28)[0], atol=1e-6)
    assert_allclose(np.ptp(quadrants.numpy(), axis=0), 1 / 56, atol=1e-6)


def test_only_extended_instances_are_refined_and_only_at_their_edges():
    from scipy.ndimage import zoom

    _, classes, coarse, refined = load_backend(None).run(TILES["many"][0]())
    before = zoom(
        coarse[classes.argmax(axis=1) > 0], (1, 4, 4), order=1, grid_mode=True, mode="nearest"
    )
    assert 10 < len(refined) == len(before) < len(classes) / 2
    assert 0.001 < np.mean((before > 0.5) != (refined > 0.5)) < 0.05


def losses(folder, stage="detector"):
    rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return {
        row["step"]: sum(v for k, v in row.items() if k.startswith("loss"))
        for row in rows
        if row["stage"] == stage
    }


def test_training_learns_resumes_and_ends_with_a_model_that_loads():
    options = {"outdir": "run", "size": 96, "batch": 2, "distinct_batches": 1, "ncores": 1}
    options["calibration_skies"] = 0
    hetutasks.train(iterations=20, **options)
    model = hetutasks.train(iterations=80, **options)
    for stage in ("detector", "closeups"):
        by_step = losses("run", stage)
        assert list(by_step) == [20, 40, 60, 80] and by_step[80] < 0.75 * by_step[20]
    assert Path("run/losses.png").exists() and run(sky(), hetu_do=True, hetu_model=model).nsrc == 4


def test_each_stage_trains_only_its_own_part():
    snr, closeups = TILES["some"][0](), training_closeups(np.random.default_rng(1))

    def changed(**steps):
        folder = next(iter(steps))
        hetutasks.train(folder, start_from="shipped", size=96, calibration_skies=0, **steps)
        old, new = map(load_backend, (str(SHIPPED_CHECKPOINT), f"{folder}/checkpoint.pt"))
        return [
            not np.array_equal(old.run(snr)[1], new.run(snr)[1]),
            not np.array_equal(old.links(closeups.pairs), new.links(closeups.pairs)),
            not np.array_equal(old.labels(closeups.sources), new.labels(closeups.sources)),
        ]

    assert changed(iterations=2, closeup_iterations=0) == [True, False, False]
    assert changed(closeup_iterations=2, iterations=0) == [False, True, True]
    with pytest.raises(RuntimeError, match="nothing to train"):
        hetutasks.train(iterations=0)


def test_two_processes_fine_tune_the_shipped_model_on_annotated_sources():
    sources = hetutasks.simulate(count=3)
    model = hetutasks.train(
        annotations=sources,
        start_from="shipped",
        iterations=3,
        rate=1e-5,
        processes=2,
        calibration_skies=0,
    )
    snr = TILES["some"][0]()
    before, after = (load_backend(name).run(snr)[1] for name in (None, str(model)))
    assert not np.array_equal(before, after)
    assert (
        list(table(run(sky(), hetu_do=True, hetu_model=model), "hetu")["label"][1:]) == ["cs"] * 3
    )
    with pytest.raises(RuntimeError, match="not of the config 'paper'"):
        hetutasks.train(config="paper")


def test_the_papers_config_builds_trains_and_runs(monkeypatch):
    from hetufinder.network import config
    from hetufinder.network.checkpoint import load_checkpoint

    fewer_boxes = replace(config.PAPER, boxes_per_image=16, masks_per_image=2, refined_per_image=1)
    monkeypatch.setitem(config.CONFIGS, "paper", fewer_boxes)
    path = hetutasks.train(
        config="paper", iterations=2, batch=1, size=32, ncores=1, calibration_skies=0
    )
    model = load_checkpoint(path.with_name("checkpoint.pt"))[0]
    assert len(model.backbone.fpn.bottom_up.res4) == 23 and np.isfinite(losses(path.parent)[2])
    backend = load_backend(str(path))
    assert (backend.core_px, backend.run(TILES["one"][0]())[2].shape[1:]) == (96, (28, 28))


def test_train_fits_a_calibration_and_stores_it_in_both_files():
    shipped = load_backend(None).calibration
    assert load_backend(str(SHIPPED_CHECKPOINT)).calibration == shipped
    model = hetutasks.train(start_from="shipped", iterations=0, calibration_skies=24, ncores=1)
    fitted = load_backend(str(model)).calibration
    assert load_backend(str(model.with_name("checkpoint.pt"))).calibration == fitted
    assert fitted.real_pairs == shipped.real_pairs
    assert fitted.link != shipped.link
    assert fitted.link["closeup"] == pytest.approx(shipped.link["closeup"], abs=0.4)


def test_a_checkpoint_of_commit_fe99855_runs_and_trains():
    checkpoint = released_model("hetu-small.pt")
    tuned = hetutasks.train(start_from=checkpoint, iterations=1, rate=1e-6, calibration_skies=0)
    for model in (checkpoint, tuned):
        found = run(sky([*double(104, 96), (30, 160, 0.01)]), hetu_do=True, hetu_model=model)
        assert list(table(found, "hetu")["label"]) == ["fr2", "cs"]


def test_imagenet_weights_give_the_features_of_torchvisions_resnet():
    import torch
    from safetensors.torch import save_file
    from torchvision.models import resnet101

    from hetufinder.training.options import TrainOptions
    from hetufinder.training.start import starting_point

    torch.manual_seed(1)
    theirs = resnet101(zero_init_residual=True)
    for name, tensor in theirs.state_dict().items():
        if "bn" in name and tensor.ndim:
            tensor += 0.05 * torch.rand_like(tensor)
    save_file(theirs.state_dict(), "weights.safetensors")
    options = TrainOptions(config="paper", start_from="weights.safetensors")
    backbone = starting_point(options)[0].backbone.train()

    picture = torch.rand(1, 3, 128, 128)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        stages = torch.nn.Sequential(*list(theirs.eval().children())[:6])
        wanted = stages((picture - mean) / deviation)
        found = backbone.fpn.bottom_up(picture - backbone.mean_colour)["res3"]
    # The two pad the picture with different colours, so the edges differ.
    assert_allclose(found[..., 7:9, 7:9], wanted[..., 7:9, 7:9], atol=1e-3)
    with pytest.raises(RuntimeError, match="Give config=paper"):
        hetutasks.train(start_from="imagenet")
    with pytest.raises(RuntimeError, match=r"Cannot load the weights missing\.safetensors"):
        hetutasks.train(config="paper", start_from="missing.safetensors")


def test_a_checkpoint_cannot_run_code():
    import torch

    class Maker:
        def __reduce__(self):
            return Path.mkdir, (Path("made"),)

    torch.save({"config": Maker()}, "bad.pt")
    with pytest.raises(RuntimeError, match="Cannot load the model"):
        load_backend("bad.pt")
    assert not Path("made").exists()
