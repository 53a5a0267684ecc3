"""Setups, and the workbench.toml file that saves them by name."""
