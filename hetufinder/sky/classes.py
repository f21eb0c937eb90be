"""The labels of physical sources."""

CLASSES = ("cs", "fr1", "fr2", "ht", "cj")
COMPACT = CLASSES.index("cs")
DIFFUSE = "diffuse"  # the label of what Oddity finds
UNCLASSIFIED = "unclassified"  # the label of emission that the network gives no class
