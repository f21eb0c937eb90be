"""One file for each format of catalogue."""
