"""The devices of one adb server, local or remote."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from workbench.device.adb import server as adb_server
from workbench.device.adb.address import ServerAddress
from workbench.device.adb.connection import FAILURES, Connection, ServerRefusal
from workbench.device.adb.transport import AdbTransport
from workbench.device.protocol import Attached, Device
from workbench.device.shell import ShellDevice
from workbench.errors import BadInput, NoDevice
from workbench.job import Job
from workbench.text import sanitize

_STATES = "device|offline|unauthorized|no permissions|authorizing|connecting|detached"
_OTHER_MODES = "bootloader|recovery|rescue|sideload|host|unknown"
_LISTED = re.compile(rf"^(.+?)[ \t]+({_STATES}|{_OTHER_MODES})(?=\s|$)(.*)$", re.MULTILINE)
_LISTING_SECONDS = 5


def parse_listing(listing: str) -> list[Attached]:
    """adbutils' own parser cuts "no permissions" to "no", and drops what is not ready."""
    rows = _LISTED.findall(sanitize(listing))
    counts = Counter(serial for serial, _, _ in rows)
    attached = []
    for serial, state, rest in rows:
        details = dict(re.findall(r"\b(model|transport_id):(\S+)", rest))
        # Development boards often share a serial, or have none.
        if (counts[serial] > 1 or serial == "(no serial number)") and "transport_id" in details:
            serial = f"{serial}#{details['transport_id']}"
        attached.append(Attached(serial, state, details.get("model", "").replace("_", " ")))
    return attached


class AdbHub:
    def __init__(self, address: ServerAddress) -> None:
        self.label = f"adb server at {address}"
        self.address = address
        # Once a server has answered, its silence may be a dropped tunnel, whose port must stay free.
        self._may_start = not address.named

    def attached(self) -> list[Attached]:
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

    def connect(self, address: str, pairing_code: str | None = None) -> str:
        address = address.strip()
        if not re.fullmatch(r"[\w.:%\[\]-]+", address):
            raise BadInput(f"{address!r} is not an address", "Type HOST:PORT, as Wireless debugging shows it.")
        request = f"host:pair:{pairing_code.strip()}:{address}" if pairing_code else f"host:connect:{address}"
        reply = sanitize(self._ask(request, 30)).strip()
        # The server reports these failures as successful replies.
        if not reply.startswith(("connected", "already connected", "Successfully paired")):
            remedy = "Both must be on one network. Pairing and connecting use different ports, and both change."
            raise NoDevice(reply or f"No answer from {address}", remedy)
        return reply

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
