"""Launching a model: one package for each runtime, and what all runs share."""
