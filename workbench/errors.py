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
    """There is no device that can be used, or nothing to ask about devices."""

    exit_code = 3


class NothingAttached(NoDevice):
    """The adb server answers, but lists no device."""


class DeviceLost(NoDevice):
    """The connection ended in the middle of some work."""

    def __init__(self, serial: str, title: str = "", remedy: str = "") -> None:
        super().__init__(
            title or f"Lost the connection to {serial}",
            remedy or "Check the cable or the network, then try again. Staging resumes where it stopped.",
        )


class DeviceSilent(DeviceLost):
    """The connection is still open, but nothing comes back through it."""

    def __init__(self, serial: str) -> None:
        super().__init__(
            serial,
            f"Lost the connection to {serial}: it stopped answering",
            "The link or the device has frozen. Plug it in again, or connect again. Staging resumes where it stopped.",
        )


class SignInNeeded(NoDevice):
    """A board wants a password, or its host key approved, and that can be asked only on a terminal."""


class DeviceTimeout(WorkbenchError):
    """The device is connected, but a command outlived its deadline and was ended."""


class Cancelled(WorkbenchError):
    exit_code = 130

    def __init__(self) -> None:
        super().__init__("Cancelled")
