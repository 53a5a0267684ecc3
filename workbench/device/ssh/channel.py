"""One script's run over ssh, with what ssh and the login add to it taken out again."""

import re
import secrets
import subprocess
import time
from contextlib import suppress
from shlex import quote

from workbench.device.channel import POLL_SECONDS, READ_SCRIPT
from workbench.device.pipes import PipeChannel, Stream
from workbench.device.protocol import Output
from workbench.errors import DeviceLost

_PREAMBLE_KEPT = 8192
_TOKEN = secrets.token_hex(8)
_START, _END = f"<start-{_TOKEN}>".encode(), f"\x1e{_TOKEN}".encode()
_END_AND_STATUS = re.compile(_END + rb"(\d{3})")


def remote_command(tag: str, pty: bool, keeper: int | None = None) -> str:
    """Return the command for the board's login shell, which may be any shell at all.

    - It marks where the script's output starts, since a login may print a greeting.
    - It gives the script a session of its own, which Dropbear does not, with `tag` in its command line.
    - It outlives the script to mark the end, with the status. ssh's own is 255 for a signal and a lost link alike.
    """

    def on_each_stream(printf: str) -> str:
        return printf if pty else f"{printf}; {printf} >&3"

    before, after = _around_dropbear(tag, keeper) if keeper else (":", ":")
    steps = [
        "exec 3>&2 2>/dev/null",
        before,
        on_each_stream(f"printf '{_START.decode()}'"),
        f'(exec setsid sh -c {quote(READ_SCRIPT)} workbench-"{tag}" 2>&3 3>&-); status=$?',
        on_each_stream(f"printf '\\036%s%03d' {_TOKEN} $status"),
        after,
    ]
    return f"exec sh -c {quote('; '.join(steps))}"


def _around_dropbear(tag: str, keeper: int) -> tuple[str, str]:
    """Return the steps, before and after a script, that keep Dropbear 2022.82 and 2022.83 from failing an assertion.

    They drop the whole connection if one session's process exits while another session is being opened. So a shell
    that is done stays, for as long as the link's keeper does, and the next one to start ends it. That is safe because
    a link opens one session at a time.
    """
    on_dropbear = 'read -r server </proc/$PPID/comm; [ "${server#dropbear}" = "$server" ] ||'
    end_the_done = (
        f"for pid in $(grep -ls '[d]one-{tag}' /proc/[0-9]*/cmdline | cut -d/ -f3); do "
        "kill -s KILL $pid; while kill -0 $pid; do :; done; done"
    )
    stay = f"trap '' HUP; while [ -d /proc/{keeper} ]; do sleep 1; done"
    return f"{on_dropbear} {end_the_done}", f'{on_dropbear} exec sh -c {quote(stay)} done-"{tag}" >/dev/null 3>&-'


class SshChannel(PipeChannel):
    """Reads the output of `remote_command`, and passes on only the script's own."""

    def __init__(self, serial: str, process: subprocess.Popen[bytes], pty: bool = False) -> None:
        super().__init__(serial, process, {"stdout": process.stdout, "stderr": process.stderr})
        self.preamble: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        """What ssh and the login printed before the script started."""
        self._started: set[Stream] = set()
        self._unended: set[Stream] = {"stdout"} if pty else {"stdout", "stderr"}
        self._held: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}
        self._status = 0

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

    def abort(self) -> None:
        """End ssh at once, in a way that lets it put the terminal back as it was."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)

    def read(self, timeout: float) -> Output | int | None:
        give_up = time.monotonic() + timeout
        while self._unended:
            event = super().read(max(0, give_up - time.monotonic()))
            if event is None:
                return None
            if isinstance(event, int):
                self.close()
                raise DeviceLost(self._serial)
            if data := self._before_end(event.stream, self._after_start(event)):
                return Output(event.stream, data)
        return self._status

    def _after_start(self, output: Output) -> bytes:
        if output.stream in self._started:
            return output.data
        before, start, after = (self.preamble[output.stream] + output.data).partition(_START)
        self.preamble[output.stream] = before[-_PREAMBLE_KEPT:]
        if start:
            self._started.add(output.stream)
        return after

    def _before_end(self, stream: Stream, data: bytes) -> bytes:
        """Take the end's mark out of the output, and hold back what may be the first part of it."""
        data, self._held[stream] = self._held[stream] + data, b""
        if found := _END_AND_STATUS.search(data):
            self._status = int(found[1])
            self._unended.discard(stream)
            return data[: found.start()]
        at = data.rfind(_END[:1], -len(_END) - 2)
        if at >= 0 and _END.startswith(data[at : at + len(_END)]):
            data, self._held[stream] = data[:at], data[at:]
        return data
