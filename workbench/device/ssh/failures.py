"""What it means, and what to do, when ssh does not get as far as a shell."""

import re

from workbench.command_line import command_line
from workbench.device.ssh.address import SshAddress
from workbench.errors import DeviceLost
from workbench.text import sanitize

_NETWORK_FAULT = re.compile(
    "resolve hostname|connect to host|timed out|Timeout,|Connection (closed|reset)|Broken pipe|banner exchange|kex_exch"
)


class NotConnected(DeviceLost):
    """ssh did not reach a shell on the board."""

    def __init__(self, address: SshAddress, state: str, remedy: str, *, passing: bool = False, asks: bool = False):
        super().__init__(str(address), f"{address} is not usable: {state}", remedy)
        self.state = state
        self.passing = passing
        """It may be over by the next try."""
        self.asks = asks
        """On a terminal, ssh would ask for what is missing."""


def no_ssh(address: SshAddress) -> NotConnected:
    remedy = "Install OpenSSH's client: `apt install openssh-client`, or on Windows, the feature OpenSSH Client."
    return NotConnected(address, "without an ssh on this computer", remedy)


def too_few_sessions(address: SshAddress) -> NotConnected:
    remedy = (
        "Raise MaxSessions in its sshd_config to the usual 10. Or install a key, with which ssh connects again by "
        f"itself: `{command_line('ssh-copy-id', *address.arguments)}`."
    )
    return NotConnected(address, "refusing more sessions", remedy)


def explain(address: SshAddress, printed: str) -> NotConnected:
    """Name the failure from all that ssh and the board printed."""
    lines = [line.strip() for line in sanitize(printed).splitlines() if line.strip()]
    # ssh's own verdict comes last, after any banner. A jump host's comes just before it.
    last = lines[-1] if lines else "nothing"
    ending = "\n".join(lines[-3:])
    by_hand = command_line("ssh", *address.arguments)

    if changed := re.search(r"^Host key for (\S+) has changed", ending, re.MULTILINE):
        remedy = (
            "It is not the machine that ssh met at this address before. If you know why (a new image, or a new "
            f"booking), forget the old key with `{command_line('ssh-keygen', '-R', changed[1])}`. "
            "If not, someone may be in between: do not sign in."
        )
        return NotConnected(address, "showing a changed host key", remedy)
    if "Host key verification failed" in ending:
        remedy = f"ssh has not met it before. Run `{by_hand}` in a terminal once, and check the key that it shows."
        return NotConnected(address, "showing an unknown host key", remedy, asks=True)
    if re.search(r"Permission denied \(|Permission denied, please|Too many authentication failures", ending):
        remedy = (
            "It wants a password or a key that it was not given. Check the user's name. A password is asked for when "
            "the board is named with -s in a terminal, except on Windows. "
            f"To need none, install a key: `{command_line('ssh-copy-id', *address.arguments)}`."
        )
        return NotConnected(address, "not signed in", remedy, asks=True)
    if _NETWORK_FAULT.search(ending):
        why = next((line for line in lines[-3:] if line.startswith("ssh: ")), last).removeprefix("ssh: ")
        remedy = f"ssh says: {why.rstrip('.')}. Check that it is on and on this network, and that `{by_hand}` works."
        return NotConnected(address, "unreachable", remedy, passing=True)
    remedy = f"The last that was said: {last[:300].rstrip('.')}. Check that `{by_hand} sh` starts a shell."
    return NotConnected(address, "giving no shell", remedy, passing=True)
