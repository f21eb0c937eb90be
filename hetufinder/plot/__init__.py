"""Drawing on Matplotlib axes. Nothing here writes a file."""
