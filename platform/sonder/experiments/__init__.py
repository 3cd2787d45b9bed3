"""Sweeps: many runs from one file, on Ray Tune."""
