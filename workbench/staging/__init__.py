"""Choosing a set of libraries, proving that it will load, and putting it on the device."""
