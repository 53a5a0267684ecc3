"""Which flags a staged program accepts. Its --help says; its version does not, as self-made builds are all 1."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress

from workbench import storage
from workbench.artifacts.source import Source
from workbench.device.protocol import Command, Device
from workbench.job import Job
from workbench.planning.plan import Plan

_ENTRY = re.compile(r"^ {0,12}(?=--?[A-Za-z])", re.MULTILINE)
_END_OF_NAMES = re.compile(r"(?<![, ])  |\t|\n")
_FLAG = re.compile(r"(?<![^\s,])--?[A-Za-z][\w-]*")
HELP_SECONDS = 600
"""Some builds compile every OpenCL kernel before they read their arguments, which can take minutes."""
_LONGEST_HELP = 1 << 20


class Help:
    """The flags that a program's --help lists. It is false if the program gave no help."""

    def __init__(self, text: str) -> None:
        self._entries: dict[str, str] = {}
        for entry in _ENTRY.split(text)[1:]:
            for flag in _FLAG.findall(_END_OF_NAMES.split(entry, maxsplit=1)[0]):
                self._entries.setdefault(flag, entry)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, flag: str) -> bool:
        return flag in self._entries

    def about(self, flag: str) -> str:
        return self._entries.get(flag, "")

    def is_set(self, flag: str, arguments: Iterable[str]) -> bool:
        """Whether the arguments hold this flag under any of its names."""
        names = {flag, *(name for name, entry in self._entries.items() if entry is self._entries.get(flag))}
        return any(argument.partition("=")[0] in names for argument in arguments)


class FlagProbe:
    """Runs a staged program for its --help or --version: once, and again when it or a library changes."""

    def __init__(self, device: Device, plan: Plan, job: Job) -> None:
        self._device, self._plan, self._job = device, plan, job
        self._answers: dict[tuple[str, ...], str] = {}

    def help(self, *program: str) -> Help:
        return Help(self.ask(*program, "--help"))

    def ask(self, *argv: str) -> str:
        """What the program prints. Raises DeviceTimeout if it hangs: a launch with guessed flags would mislead.

        Empty if it cannot run. The launch itself then fails in the same way, and is diagnosed.
        """
        if argv not in self._answers:
            key = hashlib.sha256(repr((self._device.serial, argv, self._code())).encode()).hexdigest()
            cached = storage.cache_folder() / "help" / f"{key[:32]}.txt"
            try:
                answer = cached.read_bytes()
            except OSError:
                if answer := self._run(argv):
                    with suppress(OSError):
                        storage.write_whole(cached, answer)
            self._answers[argv] = storage.decode(answer)
        return self._answers[argv]

    def _code(self) -> list[object]:
        """Identify the staged programs and libraries, so that a change to either asks the program again."""
        contents = [file.content for file in self._plan.files if file.executable or ".so" in file.destination]
        return [each.identity if isinstance(each, Source) else each for each in contents]

    def _run(self, argv: tuple[str, ...]) -> bytes:
        self._job.report("Asking the runtime which options it has (only the first time)")
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        process = self._device.start(Command(argv, self._plan.env, self._plan.folder))
        with process, self._job.on_cancel(process.stop):
            for output in process.output(HELP_SECONDS):
                streams[output.stream] += output.data
                if len(streams[output.stream]) > _LONGEST_HELP:
                    return b""
        return b"\n".join(streams.values()).strip() if process.exit_code == 0 else b""
