"""What the network tells apart, and the scale at which it looks."""

CLASSES = ("cs", "fr1", "fr2", "ht", "cj")
COMPACT = CLASSES.index("cs")
DIFFUSE = "diffuse"  # the label of what Oddity finds
UNCLASSIFIED = "unclassified"  # the label of emission that no instance claims

BEAM_PX = 3.0  # geometric mean FWHM of the beam in the network's input
MAX_BEAM_RATIO = 1.25  # a longer beam is squeezed to this axis ratio
IN_MASK = 0.3  # the probability of a pixel; a faint lobe's seldom reaches a half
SMALL_PX = 18  # the box of a compact source is seldom longer
SOUGHT_PX = 4

# What a model takes: a tile whose sides are multiples of 32; the cells of it, SOUGHT_PX a side, in
# which small sources are sought; and whether to outline compact sources.
INPUTS = ("snr", "sought", "all_masks")
# What it returns for n instances, m of them extended: boxes (n, 4) as x0, y0, x1, y1 with pixel
# edges at whole numbers; class probabilities (n, 5); coarse masks (n or m, 28, 28); and refined
# masks (m, 112, 112) of the instances whose best class is not compact, in their order.
OUTPUTS = ("boxes", "classes", "coarse", "refined")
