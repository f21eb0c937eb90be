"""From sources and the network's instances to physical sources."""
