"""The devices of one adb server, local or remote."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from workbench.device.adb import server as adb_server
from workbench.device.adb.address import ServerAddress
from workbench.device.adb.connection import FAILURES, Connection, ServerRefusal
from workbench.device.adb.transport import AdbTransport
from workbench.device.boards import is_board
from workbench.device.protocol import Attached, Device
from workbench.device.shell import ShellDevice
from workbench.errors import BadInput, NoDevice, NothingAttached
from workbench.job import Job
from workbench.text import sanitize

_STATES = "device|offline|unauthorized|no permissions|authorizing|connecting|detached"
_OTHER_MODES = "bootloader|recovery|rescue|sideload|host|unknown"
_LISTED = re.compile(rf"^(.+?)[ \t]+({_STATES}|{_OTHER_MODES})(?=\s|$)(.*)$", re.MULTILINE)
_LISTING_SECONDS = 5
_REMEDIES = {
    "unauthorized": "Unlock the device and accept the USB debugging prompt. If there is none, revoke the "
    "USB debugging authorizations in Developer options and plug it in again.",
    "offline": "Plug the cable in again, or run `adb reconnect offline`. Over Wi-Fi, connect again.",
    "no permissions": "This user may not open the USB device. Install udev rules for Android (Debian: "
    "android-sdk-platform-tools-common), join the plugdev group, and plug it in again.",
    "authorizing": "Wait a moment: adb is exchanging keys with the device.",
    "connecting": "Wait a moment: adb is connecting to the device.",
}


def parse_listing(listing: str) -> list[Attached]:
    """Read the server's list. adbutils' own parser cuts "no permissions" to "no", and drops what is not ready."""
    rows = _LISTED.findall(sanitize(listing))
    counts = Counter(serial for serial, _, _ in rows)
    attached = []
    for serial, state, rest in rows:
        details = dict(re.findall(r"\b(model|transport_id):(\S+)", rest))
        # Development boards often share a serial, or have none.
        if (counts[serial] > 1 or serial == "(no serial number)") and "transport_id" in details:
            serial = f"{serial}#{details['transport_id']}"
        remedy = "" if state == "device" else _REMEDIES.get(state, "Boot the device into its normal system.")
        coming_back = state in ("connecting", "authorizing") or (state == "offline" and ":" in serial)
        model = details.get("model", "").replace("_", " ")
        attached.append(Attached(serial, state, model, remedy=remedy, coming_back=coming_back))
    return attached


class AdbHub:
    """Asks an adb server about its devices, and starts the usual one if none is running."""

    may_need_terminal = False

    def __init__(self, address: ServerAddress) -> None:
        self.label = f"adb server at {address}"
        self.address = address
        # Once a server has answered, its silence may be a dropped tunnel, whose port must stay free.
        self._may_start = not address.named

    def owns(self, serial: str) -> bool:
        return not is_board(serial)

    def attached(self, serials: Sequence[str] = ()) -> list[Attached]:
        return parse_listing(self._ask("host:devices-l", _LISTING_SECONDS))

    def watch(self, job: Job) -> Iterator[list[Attached]]:
        with closing(self._open("host:track-devices-l", _LISTING_SECONDS)) as connection:
            connection.conn.settimeout(None)
            with job.on_cancel(connection.close):
                try:
                    while True:
                        yield parse_listing(connection.read_string_block())
                except FAILURES as error:
                    raise adb_server.unreachable(self.address) from error

    def open(self, serial: str) -> Device:
        shared = re.fullmatch(r".*#(\d+)", serial)
        selector = f"host:transport-id:{shared[1]}" if shared else f"host:transport:{serial}"
        return ShellDevice(serial, AdbTransport(self.address, serial, selector))

    def connect(self, address: str, pairing_code: str | None = None, may_ask: bool = True) -> str:
        address = address.strip()
        if not re.fullmatch(r"[\w.:%\[\]-]+", address):
            remedy = "Type HOST:PORT, as Wireless debugging shows it, or ssh://USER@HOST for a Linux board."
            raise BadInput("That is not an address", remedy)  # The text may have a password in it.
        request = f"host:pair:{pairing_code.strip()}:{address}" if pairing_code else f"host:connect:{address}"
        reply = sanitize(self._ask(request, 30)).strip()
        # The server reports these failures as successful replies.
        if not reply.startswith(("connected", "already connected", "Successfully paired")):
            remedy = "Both must be on one network. Pairing and connecting use different ports, and both change."
            raise NoDevice(reply or f"No answer from {address}", remedy)
        return reply

    def forget(self, address: str) -> str:
        if not address.strip():  # The server would take that for all devices.
            raise BadInput("Name the device to disconnect")
        return sanitize(self._ask(f"host:disconnect:{address.strip()}", _LISTING_SECONDS)).strip()

    def no_device(self) -> NoDevice:
        remedy = (
            "Plug one in with USB debugging on, or connect over Wi-Fi. For a Linux board, add -s ssh://USER@HOST. "
            "To practise without one, add --simulate."
        )
        if self.address.on_this_host and (others := adb_server.rivals(self.address)):
            remedy += f" Another adb server may be holding it: {', '.join(others)}. Name its port with -P."
        return NothingAttached(f"No device is attached to the {self.label}", remedy)

    def _ask(self, service: str, timeout: float) -> str:
        with closing(self._open(service, timeout)) as connection:
            try:
                return connection.read_string_block()
            except FAILURES as error:
                raise adb_server.unreachable(self.address) from error

    def _open(self, service: str, timeout: float) -> Connection:
        may_start, self._may_start = self._may_start, False
        try:
            connection = Connection(self.address)
        except (OSError, UnicodeError) as error:
            if not may_start:
                raise adb_server.unreachable(self.address) from error
            self._may_start = adb_server.find_adb() is None
            adb_server.start_server()
            return self._open(service, timeout)
        try:
            connection.conn.settimeout(timeout)
            connection.request(service)
        except ServerRefusal as error:
            connection.close()
            raise NoDevice(f"The {self.label} refused: {sanitize(str(error))}") from error
        except FAILURES as error:
            connection.close()
            raise adb_server.not_adb(self.address) from error
        return connection
