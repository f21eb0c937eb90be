"""Finding emission: the background, islands and wavelet scales."""
