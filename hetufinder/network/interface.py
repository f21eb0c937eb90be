"""What the network takes and returns, and the scale at which it looks. It needs no torch."""

BEAM_PX = 3.0  # geometric mean FWHM of the beam in the network's input
MAX_BEAM_RATIO = 1.25  # a longer beam is squeezed to this axis ratio
IN_MASK = 0.3  # a pixel above this probability is in the mask; faint lobes seldom reach 0.5
EDGE_SIGMA = 3.0  # the edge of a close-up's mask, where no island threshold is given
SMALL_PX = 18  # the box of a compact source is seldom longer
REFINED_PX = 42  # in a longer box the cells of a coarse mask are over half a beam wide
SEARCH_CELL_PX = 4  # the side of a cell of the search mask, which is the input named "sought"
STRIDE = 32  # of the network's coarsest features, in pixels
PAIR_SHAPE = (2, 24, 48)  # a pair's close-up: planes (the image and its scale), rows, columns
SOURCE_SHAPE = (3, 48, 48)  # a source's close-up, whose third plane is the source's mask

# snr        a tile in units of its noise, whose sides are multiples of STRIDE
# sought     the cells of the tile in which small sources are searched for
# all_masks  whether to make masks for compact sources too, and to refine the small masks
# pairs      at least one close-up of a pair of peaks
# sources    at least one close-up of a source
INPUTS = ("snr", "sought", "all_masks", "pairs", "sources")

# For n instances, of which m are extended (their likeliest class is not compact):
# boxes    (n, 4) x0, y0, x1, y1, with pixel edges at whole numbers
# classes  (n, 5) probabilities
# coarse   (n or m, 28, 28) masks, depending on all_masks
# refined  (m or fewer, 112, 112) masks of the extended instances, in their order. Without
#          all_masks a model may leave out all those whose box is no longer than REFINED_PX
# links    the log odds that each pair is one source
# labels   for each source, the probability of each class and then of no class
DETECTOR_OUTPUTS = ("boxes", "classes", "coarse", "refined")
OUTPUTS = (*DETECTOR_OUTPUTS, "links", "labels")
