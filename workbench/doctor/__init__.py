"""Checking a setup against a device, and finding fixes. Nothing here changes the device."""
