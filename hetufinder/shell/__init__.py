"""Tasks, parsets and the command line."""
