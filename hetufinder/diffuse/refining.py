"""Oddity's second stage: raising the same score by moving, merging and removing boxes.

The boxes form a general tree: any two are nested or disjoint. Row 0 is the root.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel, shared_kernel, subkernel
from hetufinder.diffuse.score import SUMS, Field, add_sums, log_odds

_PASSES = 3
_MAX_SIDE_RATIO = 8  # longer boxes are stripes from the imaging
_IMPOSSIBLE = -1e9


@subkernel
def _contains(outer: Ints, inner: Ints) -> bool:
    return (
        outer[0] <= inner[0]
        and outer[1] <= inner[1]
        and outer[2] >= inner[2]
        and outer[3] >= inner[3]
    )


@subkernel
def _overlap(first: Ints, second: Ints) -> bool:
    across = first[0] < second[2] and second[0] < first[2]
    return across and first[1] < second[3] and second[1] < first[3]


@shared_kernel
def _parent_of(tree: Ints, box: Ints) -> int:
    """Return the row of the smallest box of ``tree`` that contains ``box``."""
    parent = 0
    for n in range(1, len(tree)):
        if _contains(tree[n], box) and _contains(tree[parent], tree[n]):
            parent = n
    return parent


@shared_kernel
def _gain(field: Field, tree: Ints, parents: Ints, free: Floats, box: Ints, leaf: int) -> float:
    """Return the log odds of adding ``box``; ``_IMPOSSIBLE`` if its shape or place is barred."""
    width = box[2] - box[0]
    height = box[3] - box[1]
    is_too_narrow = min(width, height) < max(leaf, max(width, height) / _MAX_SIDE_RATIO)
    if is_too_narrow or not _contains(tree[0], box):
        return _IMPOSSIBLE
    parent = _parent_of(tree, box)
    own = np.zeros(SUMS)
    add_sums(field, box, 1.0, own)
    for n in range(1, len(tree)):
        if parents[n] == parent and _overlap(box, tree[n]):
            if not _contains(box, tree[n]):
                return _IMPOSSIBLE
            add_sums(field, tree[n], -1.0, own)
    around = free[parent].copy()
    for k in range(SUMS):
        around[k] -= own[k]
    return log_odds(field, box, own, around)


@kernel
def _climb(field: Field, tree: Ints, parents: Ints, free: Floats, box: Ints, leaf: int) -> float:
    """Move the edges of a new ``box``, in place, to raise its log odds, and return those odds."""
    best = _gain(field, tree, parents, free, box, leaf)
    step = max(max(box[2] - box[0], box[3] - box[1]) // 3, 1)
    while step:
        moved = False
        for edge in range(4):
            for shift in (-step, step):
                box[edge] += shift
                gain = _gain(field, tree, parents, free, box, leaf)
                if gain > best + 1e-9:
                    best = gain
                    moved = True
                else:
                    box[edge] -= shift
        if not moved:
            step = step * 2 // 3
    return best


@kernel
def _children(tree: Ints, parents: Ints, parent: int, box: Ints) -> Flags:
    """Return which children of ``parent`` lie inside ``box``."""
    inside = np.zeros(len(tree), np.bool_)
    for n in range(len(tree)):
        inside[n] = parents[n] == parent and _contains(box, tree[n])
    return inside


@dataclass(frozen=True)
class Tree:
    """Nested boxes with the sums that score them. Every change returns a new tree."""

    field: Field
    leaf: int  # the least side of a box, in cells
    boxes: Ints
    parents: Ints  # -1 for the root
    free: Floats  # each box's sums, less those of its children

    @classmethod
    def of_root(cls, field: Field, leaf: int) -> Tree:
        """Return a tree whose only box is the whole image."""
        rows, columns = np.subtract(field.tables.shape[:2], 1)
        root = np.array([[0, 0, columns, rows]])
        free = np.zeros((1, SUMS))
        add_sums(field, root[0], 1.0, free[0])
        return cls(field, leaf, root, np.array([-1]), free)

    def gain(self, box: Ints) -> float:
        """Return the log odds of adding ``box``."""
        return _gain(self.field, self.boxes, self.parents, self.free, box, self.leaf)

    def climbed(self, box: Ints) -> tuple[float, Ints]:
        """Return the log odds of the best new box near ``box``, and that best box."""
        box = box.copy()
        return _climb(self.field, self.boxes, self.parents, self.free, box, self.leaf), box

    def plus(self, box: Ints) -> Tree:
        """Return the tree with ``box`` as its last row. The boxes inside become its children."""
        parent = _parent_of(self.boxes, box)
        own = np.zeros(SUMS)
        children = _children(self.boxes, self.parents, parent, box)
        add_sums(self.field, box, 1.0, own)
        for child in self.boxes[children]:
            add_sums(self.field, child, -1.0, own)
        free = np.vstack([self.free, own])
        free[parent] -= own
        parents = np.append(np.where(children, len(self.boxes), self.parents), parent)
        return Tree(self.field, self.leaf, np.vstack([self.boxes, box]), parents, free)

    def minus(self, n: int) -> Tree:
        """Return the tree without row ``n``, whose children pass to its parent."""
        free = self.free.copy()
        others = np.arange(len(self.boxes)) != n
        free[self.parents[n]] += free[n]
        parents = np.where(self.parents == n, self.parents[n], self.parents)[others]
        parents[parents > n] -= 1
        return Tree(self.field, self.leaf, self.boxes[others], parents, free[others])

    def odds(self) -> Floats:
        """Return the log odds of each box but the root, given all the other boxes."""
        rows = zip(self.boxes[1:], self.free[1:], self.free[self.parents[1:]], strict=True)
        return np.array([log_odds(self.field, *row) for row in rows])


def _add_if_better(tree: Tree, box: Ints) -> Tree:
    """Return the tree with the best box near ``box`` added, if that raises the score."""
    gain, best = tree.climbed(box)
    return tree.plus(best) if gain > 0 else tree


def _revise_first_box(tree: Tree) -> Tree:
    """Return the tree with its first box moved, removed, or merged with a nearby sibling.

    The choice with the highest score is taken. A box that stays goes to the last row, so repeated
    calls revise each box in turn.
    """
    box = tree.boxes[1]
    rest = tree.minus(1)
    gain, moved = rest.climbed(box)
    best_tree = rest.plus(moved) if gain > 0 else rest
    best_gain = max(gain, 0.0)

    reach = int((box[2:] - box[:2]).min()) // 2
    is_near = np.all(
        (rest.boxes[:, :2] < box[2:] + reach) & (rest.boxes[:, 2:] > box[:2] - reach), axis=1
    )
    is_sibling = np.delete(tree.parents == tree.parents[1], 1)
    for n in np.flatnonzero(is_near & is_sibling).tolist():
        sibling = rest.boxes[n]
        without_both = rest.minus(n)
        union = np.append(np.minimum(box[:2], sibling[:2]), np.maximum(box[2:], sibling[2:]))
        union_gain, union = without_both.climbed(union)
        gain = union_gain - without_both.gain(sibling)
        if gain > best_gain:
            best_tree = without_both.plus(union)
            best_gain = gain
    return best_tree


def refined(field: Field, candidates: Ints, leaf: int) -> Tree:
    """Return a tree built from the candidates, best first, with every box revised a few times."""
    tree = Tree.of_root(field, leaf)
    for box in sorted(candidates, key=tree.gain, reverse=True):
        tree = _add_if_better(tree, box)
    for _ in range(_PASSES):
        for _ in range(len(tree.boxes) - 1):
            if len(tree.boxes) > 1:
                tree = _revise_first_box(tree)
    return tree
