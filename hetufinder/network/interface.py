"""What the network takes and returns, and the scale at which it looks. It needs no torch."""

BEAM_PX = 3.0  # geometric mean FWHM of the beam in the network's input
MAX_BEAM_RATIO = 1.25  # a longer beam is squeezed to this axis ratio
IN_MASK = 0.3  # the probability of a pixel; a faint lobe's seldom reaches a half
EDGE_SIGMA = 3.0  # of the mask in a close-up, where no island threshold is given
SMALL_PX = 18  # the box of a compact source is seldom longer
SOUGHT_PX = 4
STRIDE = 32
PAIR_SHAPE = (2, 24, 48)  # of a close-up: the image and its scale; rows; columns
SOURCE_SHAPE = (3, 48, 48)  # the image, its scale and the source's mask

# What a model takes: a tile whose sides are multiples of 32; the cells of it, SOUGHT_PX a side, in
# which small sources are sought; whether to outline compact sources; and at least one close-up of a
# pair, and of a source.
INPUTS = ("snr", "sought", "all_masks", "pairs", "sources")
# What it returns for n instances, m of them extended: boxes (n, 4) as x0, y0, x1, y1 with pixel
# edges at whole numbers; class probabilities (n, 5); coarse masks (n or m, 28, 28); and refined
# masks (m, 112, 112) of the instances whose best class is not compact, in their order. Then the log
# odds that each pair is one source; and for each source the probability of each class, and of none.
OUTPUTS = ("boxes", "classes", "coarse", "refined", "links", "labels")
