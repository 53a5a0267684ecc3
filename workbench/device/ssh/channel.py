"""One script's run over ssh, with what ssh and the login add to it taken out again."""

import re
import secrets
import subprocess
import time
from shlex import quote

from workbench.device.channel import POLL_SECONDS, READ_SCRIPT
from workbench.device.pipes import PipeChannel, Stream
from workbench.device.protocol import Output
from workbench.errors import DeviceLost

_PREAMBLE_KEPT = 8192
_TOKEN = secrets.token_hex(8)
_START, _END = f"<start-{_TOKEN}>".encode(), f"\x1e{_TOKEN}".encode()
_END_AND_STATUS = re.compile(_END + rb"(\d{3})")


def remote_command(tag: str, pty: bool) -> str:
    """Return the command for the board's login shell, which may be any shell at all.

    - It marks where the script's output starts, since a login may print a greeting.
    - It gives the script a session of its own, which Dropbear does not, with `tag` in its command line.
    - It outlives the script to print its status. ssh's own is 255 for a signal and for a lost link alike.
    """
    start = f"printf '{_START.decode()}'"
    script = (
        f"{start}; {'' if pty else f'{start} >&2; '}exec 3>&2 2>/dev/null; "
        f'(exec setsid sh -c {quote(READ_SCRIPT)} workbench-"{tag}" 2>&3 3>&-); '
        f"printf '\\036%s%03d' {_TOKEN} $?"
    )
    return f"exec sh -c {quote(script)}"


class SshChannel(PipeChannel):
    """Reads the output of `remote_command`, and passes on only the script's own."""

    def __init__(self, serial: str, process: subprocess.Popen[bytes]) -> None:
        super().__init__(serial, process, {"stdout": process.stdout, "stderr": process.stderr})
        self.preamble: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        """What ssh and the login printed before the script started."""
        self._started: set[Stream] = set()
        self._held = b""
        self._status: int | None = None

    def await_start(self, seconds: float) -> bool:
        """Wait until the shell is ready for its script, and say whether it is. If not, the channel is closed."""
        give_up = time.monotonic() + seconds
        while "stdout" not in self._started and time.monotonic() < give_up:
            if isinstance(event := super().read(POLL_SECONDS), int):
                break
            if event:
                self._after_start(event)
        if "stdout" in self._started and self._process.poll() is None:
            return True
        self.close()
        return False

    def read(self, timeout: float) -> Output | int | None:
        give_up = time.monotonic() + timeout
        while (event := super().read(max(0, give_up - time.monotonic()))) is not None:
            if isinstance(event, int):
                if self._status is None:
                    self.close()
                    raise DeviceLost(self._serial)
                return self._status
            data = self._after_start(event)
            if data := self._without_end(data) if event.stream == "stdout" else data:
                return Output(event.stream, data)
        return None

    def _after_start(self, output: Output) -> bytes:
        if output.stream in self._started:
            return output.data
        before, start, after = (self.preamble[output.stream] + output.data).partition(_START)
        self.preamble[output.stream] = before[-_PREAMBLE_KEPT:]
        if start:
            self._started.add(output.stream)
        return after

    def _without_end(self, data: bytes) -> bytes:
        """Take the status out of the output, and hold back what may be the first part of it."""
        data, self._held = self._held + data, b""
        if found := _END_AND_STATUS.search(data):
            self._status = int(found[1])
            return data[: found.start()] + data[found.end() :]
        at = data.rfind(_END[:1], -len(_END) - 2)
        if at >= 0 and _END.startswith(data[at : at + len(_END)]):
            data, self._held = data[:at], data[at:]
        return data
