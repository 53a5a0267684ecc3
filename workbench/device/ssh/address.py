"""A board's address, and how a user of ssh would do what Workbench does there."""

import re
from dataclasses import dataclass

from workbench.command_line import command_line, remote_script
from workbench.errors import BadInput

SCHEME = "ssh://"
# Neither name may start with a hyphen, which ssh would take for a flag.
_ADDRESS = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@-]{0,254})@)?(?:(?P<name>\w[\w.-]{0,254})|\[(?P<ipv6>[0-9a-f:][\w:.%-]{1,80})\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SshAddress:
    """What is left out comes from the user's ssh configuration."""

    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "SshAddress":
        found = _ADDRESS.fullmatch(text.strip())
        if not found or (found["port"] and not 0 < int(found["port"]) < 65536):
            # The text is not repeated, since it may have a password in it.
            remedy = "Write ssh://[USER@]HOST[:PORT], with no password or path. HOST may be a name from ~/.ssh/config."
            raise BadInput("That is not an SSH address", remedy)
        return cls(found["name"] or found["ipv6"], found["user"], int(found["port"]) if found["port"] else None)

    def __str__(self) -> str:
        return f"{SCHEME}{self._with_user(self._bracketed)}{f':{self.port}' if self.port else ''}"

    @property
    def arguments(self) -> list[str]:
        """The words that name it to ssh."""
        return [*(["-p", str(self.port)] if self.port else []), self._with_user(self.host)]

    def scp_arguments(self, file: str, path: str) -> list[str]:
        return [*(["-P", str(self.port)] if self.port else []), file, f"{self._with_user(self._bracketed)}:{path}"]

    @property
    def _bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def _with_user(self, host: str) -> str:
        return f"{self.user}@{host}" if self.user else host


class SshWording:
    tool = "ssh"

    def __init__(self, address: SshAddress) -> None:
        self._address = address

    def shell(self, script: str, terminal: bool = False) -> str:
        return command_line("ssh", *(["-t"] if terminal else []), *self._address.arguments, remote_script(script))

    def send(self, file: str, path: str) -> str:
        return command_line("scp", *self._address.scp_arguments(file, path))

    def forward(self, port: int) -> str:
        return command_line("ssh", "-N", "-L", f"{port}:127.0.0.1:{port}", *self._address.arguments)
