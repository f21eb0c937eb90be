"""The labels of physical sources."""

CLASSES = ("cs", "fr1", "fr2", "ht", "cj")
COMPACT = CLASSES.index("cs")
GALAXIES = slice(COMPACT + 1, len(CLASSES))  # the classes of radio galaxy
NO_CLASS_INDEX = len(CLASSES)  # where the probability of none of the classes follows theirs
COMPACT_BEAMS = 1.3  # the greatest deconvolved FWHM of a compact source
DIFFUSE = "diffuse"  # the label of what Oddity finds
UNCLASSIFIED = "unclassified"  # the label of emission that the network gives no class
