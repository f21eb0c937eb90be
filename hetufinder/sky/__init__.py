"""The values that every stage shares: images, beams, geometry and sets of pixels."""
