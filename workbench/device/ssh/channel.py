"""One script's run over ssh, with what ssh and the login add to it taken out again."""

import secrets
import subprocess
import time
from shlex import quote

from workbench.device.channel import READ_SCRIPT
from workbench.device.pipes import PipeChannel, Stream
from workbench.device.protocol import Output
from workbench.errors import DeviceLost

_SSH_FAILED = 255
_PREAMBLE_KEPT = 8192
_MARK = secrets.token_hex(8)
_START, _EXITED_255 = f"<start-{_MARK}>".encode(), f"\x1e{_MARK}".encode()


def remote_command(tag: str, pty: bool) -> str:
    """Return the command for the board's login shell, which may be any shell at all.

    - It marks where the script's output starts, since a login may print a greeting.
    - It gives the script a session of its own, which Dropbear does not, with `tag` in its command line.
    - It outlives the script to pass on its status. ssh says 255 for a signal and for a lost link, so a real 255
      is marked too.
    """
    start = f"printf '{_START.decode()}'"
    script = (
        f"{start}; {'' if pty else f'{start} >&2; '}exec 3>&2 2>/dev/null; "
        f'(exec setsid sh -c {quote(READ_SCRIPT)} workbench-"{tag}" 2>&3 3>&-); status=$?; '
        f"[ $status = {_SSH_FAILED} ] && printf '\\036{_MARK}' >&3; exit $status"
    )
    return f"exec sh -c {quote(script)}"


class SshChannel(PipeChannel):
    def __init__(self, serial: str, process: subprocess.Popen[bytes], pty: bool) -> None:
        super().__init__(serial, process, {"stdout": process.stdout, "stderr": process.stderr})
        self.preamble: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        """What ssh and the login printed before the script started."""
        self._started: set[Stream] = set()
        self._marked_stream = "stdout" if pty else "stderr"
        self._held = b""

    def read(self, timeout: float) -> Output | int | None:
        give_up = time.monotonic() + timeout
        while (event := super().read(max(0, give_up - time.monotonic()))) is not None:
            if isinstance(event, int):
                if "stdout" not in self._started or (event == _SSH_FAILED and self._held != _EXITED_255):
                    self.close()
                    raise DeviceLost(self._serial)
                return event
            if data := self._scripts_part(event):
                return Output(event.stream, data)
        return None

    def _scripts_part(self, output: Output) -> bytes:
        stream, data = output.stream, output.data
        if stream not in self._started:
            before, start, data = (self.preamble[stream] + data).partition(_START)
            self.preamble[stream] = before[-_PREAMBLE_KEPT:]
            if not start:
                return b""
            self._started.add(stream)
        if stream != self._marked_stream:
            return data
        # What may turn out to be the mark is held back.
        data = self._held + data
        at = data.rfind(_EXITED_255[:1])
        at = at if at >= 0 and _EXITED_255.startswith(data[at:]) else len(data)
        self._held = data[at:]
        return data[:at]
