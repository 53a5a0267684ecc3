"""Reaching a device: the Device protocol, adb behind it, hot-plug and telemetry."""
