"""Devices that are reached through an adb server."""
