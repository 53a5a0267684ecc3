"""Putting a plan's files on a device, and removing them."""
