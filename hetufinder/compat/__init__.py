"""PyBDSF's interface, as views on the findings."""
