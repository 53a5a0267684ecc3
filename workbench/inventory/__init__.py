"""What a device is, and which backends will work on it."""
