"""Calibration by simulation, and published values. `python -m validation` runs it all."""
