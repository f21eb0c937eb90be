"""The columns of each catalogue, made from the stages' values."""
