"""Measuring it: Gaussian fits, sources, fluxes, spectra and polarisation."""
