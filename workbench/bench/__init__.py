"""Measuring a setup, tuning it, and the history of runs."""
