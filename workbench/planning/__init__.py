"""Deciding which file goes where on a device. Nothing here changes the device."""
