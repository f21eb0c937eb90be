"""The order of the stages, their settings, and what they found."""
