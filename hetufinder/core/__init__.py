"""Plumbing with no astronomy in it: errors, options, files, threads and compiling."""
