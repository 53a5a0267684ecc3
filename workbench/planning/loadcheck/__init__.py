"""Checking that a program and its libraries will load, by the rules of the device's two loaders."""
