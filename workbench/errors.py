"""Failures that a user can meet. Each has a title and a remedy, for the terminal and the app alike."""


class WorkbenchError(Exception):
    exit_code = 1

    def __init__(self, title: str, remedy: str = "") -> None:
        super().__init__(title)
        self.title = title
        self.remedy = remedy


class BadInput(WorkbenchError):
    """A flag, path or file that cannot be used."""

    exit_code = 2

    @classmethod
    def from_os_error(cls, error: OSError) -> "BadInput":
        reason = error.strerror or str(error)
        return cls(f"{error.filename}: {reason}" if error.filename else reason)


class NoDevice(WorkbenchError):
    """There is no device that can be used, or no adb server to ask."""

    exit_code = 3


class DeviceLost(NoDevice):
    """The connection ended in the middle of some work."""

    def __init__(self, serial: str) -> None:
        super().__init__(
            f"Lost the connection to {serial}",
            "Check the cable or the adb server, then try again. Staging resumes where it stopped.",
        )


class DeviceTimeout(WorkbenchError):
    """The device is connected, but a command outlived its deadline and was ended."""


class Cancelled(WorkbenchError):
    exit_code = 130

    def __init__(self) -> None:
        super().__init__("Cancelled")
