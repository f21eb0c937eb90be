"""Simulated and real training skies, and the training loop."""
