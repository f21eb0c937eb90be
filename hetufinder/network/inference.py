"""The trained network as one graph of plain tensor operations, for torch and for ONNX alike.

detectron2's own inference keeps a fixed number of the best boxes, which a crowded tile would
exhaust and which would make the result depend on the tile. Here every box above a score is kept.
"""

from __future__ import annotations

import math

import torch
from detectron2.structures import Boxes
from torch import Tensor, nn
from torchvision.ops import nms

from hetufinder.network.interface import REFINED_PX, SEARCH_CELL_PX, SMALL_PX
from hetufinder.network.lessons import longer_side
from hetufinder.network.model import HetuV2
from hetufinder.sky.classes import COMPACT

_PROPOSAL_SCORE = 0.6
_PROPOSAL_OVERLAP = 0.5
_COMPACT_SCORE = 0.2  # the least probability of being a source, for a compact instance to be kept
_EXTENDED_SCORE = 0.25
_SOURCE_OVERLAP = 0.5


def _with_dummy_row(rows: Tensor) -> Tensor:
    """Return ``rows`` with one more row at the front, so that no layer gets an empty batch."""
    dummy = torch.arange(rows.shape[1], dtype=rows.dtype, device=rows.device)[None]
    return torch.cat([dummy, rows])


def _is_wanted(boxes: Tensor, search_mask: Tensor) -> Tensor:
    """Return which boxes are large or centred in ``search_mask``.

    Most small boxes are on noise or in the tile's halo, and classifying those would waste time.
    """
    last = torch._shape_as_tensor(search_mask).flip(0).to(boxes) - 1
    cells = ((boxes[:, :2] + boxes[:, 2:]) / (2 * SEARCH_CELL_PX)).clamp(min=0).minimum(last).long()
    small = longer_side(boxes) < SMALL_PX
    return ~small | search_mask.flatten()[cells[:, 1] * search_mask.shape[1] + cells[:, 0]]


class Inference(nn.Module):
    """From the tensors named in ``INPUTS`` to those named in ``OUTPUTS``."""

    def __init__(self, model: HetuV2) -> None:
        super().__init__()
        self.model = model

    def _proposals(self, features: dict[str, Tensor], search_mask: Tensor) -> Tensor:
        """Return the (n, 4) boxes that the region proposal network finds likely."""
        rpn = self.model.proposal_generator
        planes = [features[name] for name in rpn.in_features]
        anchors = rpn.anchor_generator
        boxes, scores = [], []
        for logits, deltas, cell_anchors, stride in zip(
            *rpn.rpn_head(planes), anchors.cell_anchors, anchors.strides, strict=True
        ):
            # Anchors are made only where a proposal passes, not for the whole tile.
            passing = torch.nonzero(logits[0] > math.log(_PROPOSAL_SCORE / (1 - _PROPOSAL_SCORE)))
            anchor, y, x = passing.unbind(1)
            centres = (torch.stack([x, y, x, y], dim=1) + anchors.offset) * stride
            cell_index = y * logits.shape[3] + x
            cells = logits.shape[2] * logits.shape[3]
            shifts = deltas.flatten()[
                (4 * anchor[:, None] + torch.arange(4, device=anchor.device)) * cells
                + cell_index[:, None]
            ]
            moved = rpn.box2box_transform.apply_deltas(
                _with_dummy_row(shifts), _with_dummy_row(cell_anchors[anchor] + centres)
            )
            boxes.append(moved[1:])
            scores.append(logits.flatten()[anchor * cells + cell_index])
        found = torch.cat(boxes)
        wanted = torch.nonzero(_is_wanted(found / self.model.config.zoom, search_mask))[:, 0]
        return found[wanted[nms(found[wanted], torch.cat(scores)[wanted], _PROPOSAL_OVERLAP)]]

    def _classify_boxes(
        self, features: dict[str, Tensor], proposals: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the corrected boxes, and the probability of each class in each box."""
        heads = self.model.roi_heads
        proposals = _with_dummy_row(proposals)
        pooled = heads.box_pooler(
            [features[name] for name in heads.box_in_features], [Boxes(proposals)]
        )
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_predictor.box2box_transform.apply_deltas(deltas, proposals)
        return boxes[1:], logits.softmax(dim=1)[1:, :-1]

    def forward(
        self, snr: Tensor, search_mask: Tensor, all_masks: Tensor, pairs: Tensor, sources: Tensor
    ) -> tuple[Tensor, ...]:
        links, labels = self.model.closeups(pairs, sources)
        return *self._instances(snr, search_mask, all_masks), links, labels.softmax(dim=1)

    def _instances(self, snr: Tensor, search_mask: Tensor, all_masks: Tensor) -> tuple[Tensor, ...]:
        """Return the boxes, class probabilities, coarse masks and refined masks of one tile."""
        heads = self.model.roi_heads
        features = self.model.backbone(self.model.zoomed(snr[None, None]))
        boxes, classes = self._classify_boxes(features, self._proposals(features, search_mask))
        min_score = torch.where(classes.argmax(dim=1) == COMPACT, _COMPACT_SCORE, _EXTENDED_SCORE)
        likely = torch.nonzero(classes.sum(dim=1) > min_score)[:, 0]
        kept = likely[nms(boxes[likely], classes[likely].sum(dim=1), _SOURCE_OVERLAP)]
        boxes, classes = boxes[kept], classes[kept]

        # The dummy row counts as extended and large, so both mask heads always have a box.
        tile_boxes = boxes / self.model.config.zoom
        is_extended = _with_dummy_row(classes).argmax(dim=1) != COMPACT
        is_large = torch.cat([is_extended[:1], longer_side(tile_boxes) > REFINED_PX])
        is_refined = is_extended & (is_large | all_masks)
        outlined = torch.nonzero(is_extended | all_masks)[:, 0]
        padded = _with_dummy_row(boxes)[outlined]
        pooled, logits = heads.coarse_masks(features, [padded])
        coarse = logits.sigmoid()
        refined = torch.nonzero(is_refined[outlined])[:, 0]
        fine = heads.transfiner(
            heads.box_features(features, [padded[refined]]), pooled[refined], coarse[refined]
        )
        return tile_boxes, classes, coarse[1:, 0], fine[1:]
