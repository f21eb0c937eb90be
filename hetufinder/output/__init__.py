"""Catalogues, regions, sky models, images and figures."""
