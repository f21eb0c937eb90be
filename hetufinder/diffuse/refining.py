"""Oddity's second stage: raising the same score by moving, merging and removing boxes.

The boxes form a general tree: any two are nested or disjoint. Row 0 is the root.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.diffuse.score import SUMS, Field, add_sums, log_odds

_PASSES = 3
_LONGEST = 8  # a box's ratio of sides; longer ones are stripes from the imaging
_IMPOSSIBLE = -1e9


@subkernel
def _holds(outer: Ints, inner: Ints) -> bool:
    return (
        outer[0] <= inner[0]
        and outer[1] <= inner[1]
        and outer[2] >= inner[2]
        and outer[3] >= inner[3]
    )


@subkernel
def _meet(first: Ints, second: Ints) -> bool:
    across = first[0] < second[2] and second[0] < first[2]
    return across and first[1] < second[3] and second[1] < first[3]


@kernel
def _parent_of(tree: Ints, box: Ints) -> int:
    """The smallest box that holds ``box``."""
    parent = 0
    for n in range(1, len(tree)):
        if _holds(tree[n], box) and _holds(tree[parent], tree[n]):
            parent = n
    return parent


@kernel
def _gain(field: Field, tree: Ints, parents: Ints, free: Floats, box: Ints, leaf: int) -> float:
    """The log odds of adding ``box`` to the tree."""
    width, height = box[2] - box[0], box[3] - box[1]
    if min(width, height) < max(leaf, max(width, height) / _LONGEST) or not _holds(tree[0], box):
        return _IMPOSSIBLE
    parent, own = _parent_of(tree, box), np.zeros(SUMS)
    add_sums(field, box, 1.0, own)
    for n in range(1, len(tree)):
        if parents[n] == parent and _meet(box, tree[n]):
            if not _holds(box, tree[n]):
                return _IMPOSSIBLE
            add_sums(field, tree[n], -1.0, own)
    around = free[parent].copy()
    for k in range(SUMS):
        around[k] -= own[k]
    return log_odds(field, box, own, around)


@kernel
def _climb(field: Field, tree: Ints, parents: Ints, free: Floats, box: Ints, leaf: int) -> float:
    """Move the edges of ``box``, which is not in the tree, to where it gains most."""
    best, step = (
        _gain(field, tree, parents, free, box, leaf),
        max(max(box[2] - box[0], box[3] - box[1]) // 3, 1),
    )
    while step:
        moved = False
        for move in range(8):
            shift = step if move % 2 else -step
            box[move // 2] += shift
            gain = _gain(field, tree, parents, free, box, leaf)
            if gain > best + 1e-9:
                best, moved = gain, True
            else:
                box[move // 2] -= shift
        step = step if moved else step * 2 // 3
    return best


@kernel
def _children(tree: Ints, parents: Ints, parent: int, box: Ints) -> Flags:
    inside = np.zeros(len(tree), np.bool_)
    for n in range(len(tree)):
        inside[n] = parents[n] == parent and _holds(box, tree[n])
    return inside


@dataclass(frozen=True)
class Tree:
    """``free`` is each box's sums less its children's. Changes give a new tree."""

    field: Field
    leaf: int
    boxes: Ints
    parents: Ints  # -1 for the root
    free: Floats

    @classmethod
    def of_root(cls, field: Field, leaf: int) -> Tree:
        root, free = (
            np.array([[0, 0, *np.subtract(field.tables.shape[1::-1], 1)]]),
            np.zeros((1, SUMS)),
        )
        add_sums(field, root[0], 1.0, free[0])
        return cls(field, leaf, root, np.array([-1]), free)

    def gain(self, box: Ints) -> float:
        return _gain(self.field, self.boxes, self.parents, self.free, box, self.leaf)

    def climbed(self, box: Ints) -> tuple[float, Ints]:
        box = box.copy()
        return _climb(self.field, self.boxes, self.parents, self.free, box, self.leaf), box

    def plus(self, box: Ints) -> Tree:
        parent, own = _parent_of(self.boxes, box), np.zeros(SUMS)
        children = _children(self.boxes, self.parents, parent, box)
        add_sums(self.field, box, 1.0, own)
        for child in self.boxes[children]:
            add_sums(self.field, child, -1.0, own)
        free = np.vstack([self.free, own])
        free[parent] -= own
        parents = np.append(np.where(children, len(self.boxes), self.parents), parent)
        return Tree(self.field, self.leaf, np.vstack([self.boxes, box]), parents, free)

    def minus(self, n: int) -> Tree:
        free, others = self.free.copy(), np.arange(len(self.boxes)) != n
        free[self.parents[n]] += free[n]
        parents = np.where(self.parents == n, self.parents[n], self.parents)[others]
        return Tree(
            self.field, self.leaf, self.boxes[others], parents - (parents > n), free[others]
        )

    def odds(self) -> Floats:
        """Of each box but the root, given all the others."""
        rows = zip(self.boxes[1:], self.free[1:], self.free[self.parents[1:]], strict=True)
        return np.array([log_odds(self.field, *row) for row in rows])


def _with_best(tree: Tree, box: Ints) -> Tree:
    gain, best = tree.climbed(box)
    return tree.plus(best) if gain > 0 else tree


def _reconsidered(tree: Tree) -> Tree:
    """The first box is moved, removed, or merged with a sibling beside it; it then comes last."""
    box, parent, rest = tree.boxes[1], tree.parents[1], tree.minus(1)
    gain, moved = rest.climbed(box)
    best, reach = rest.plus(moved) if gain > 0 else rest, int((box[2:] - box[:2]).min()) // 2
    gain = max(gain, 0.0)
    close = np.all(
        (rest.boxes[:, :2] < box[2:] + reach) & (rest.boxes[:, 2:] > box[:2] - reach), axis=1
    )
    for n in np.flatnonzero(
        close & (tree.parents == parent)[np.arange(len(tree.boxes)) != 1]
    ).tolist():
        other, without = rest.boxes[n], rest.minus(n)
        joint, union = without.climbed(
            np.append(np.minimum(box[:2], other[:2]), np.maximum(box[2:], other[2:]))
        )
        if joint - without.gain(other) > gain:
            best, gain = without.plus(union), joint - without.gain(other)
    return best


def refined(field: Field, candidates: Ints, leaf: int) -> Tree:
    """The best candidates go in first; then every box is reconsidered, a few times over."""
    tree = Tree.of_root(field, leaf)
    for box in sorted(candidates, key=tree.gain, reverse=True):
        tree = _with_best(tree, box)
    for _ in range(_PASSES):
        for _ in range(len(tree.boxes) - 1):
            tree = _reconsidered(tree) if len(tree.boxes) > 1 else tree
    return tree
