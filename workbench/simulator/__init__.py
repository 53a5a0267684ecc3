"""Simulated devices: a second Device, in pure Python."""
