"""The parts of speed.py. Each yields a heading and then rows."""
