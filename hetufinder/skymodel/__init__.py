"""The sky in Jy/pixel."""
