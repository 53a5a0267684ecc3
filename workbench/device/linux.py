"""Where Workbench works on a Linux system, whether it is reached by SSH or is this computer."""

import re
from shlex import quote

from workbench.device.channel import HOME_VARIABLE, chosen_home
from workbench.device.protocol import Device
from workbench.device.requests import Read
from workbench.errors import NoDevice
from workbench.text import sanitize

FOLDER = ".workbench"
PRIVATE = "umask 077"
"""Starts every script, so that other users of the machine can read nothing that Workbench writes."""

_ELSEWHERE = f"Set {HOME_VARIABLE} on this computer to another folder of yours there."


def home_script() -> str:
    """Return a script that prints one line, for `work_folder` to read."""
    home = quote(chosen) if (chosen := chosen_home()) else '"$HOME"'
    return f"""(home={home}
cd -P "${{home:-/none}}" 2>/dev/null || {{ echo "missing $home"; exit; }}
if [ -e {FOLDER} ] && ! [ -O {FOLDER} ]; then echo "foreign $PWD"; else echo "own $PWD"; fi)"""


def work_folder(serial: str, line: str) -> str:
    """Return the work folder, given what `home_script` printed. Raises NoDevice if it cannot be used."""
    status, _, home = line.rstrip("\n").partition(" ")
    folder, shown = f"{home.rstrip('/')}/{FOLDER}", sanitize(home)
    if status == "foreign":
        raise NoDevice(f"{sanitize(folder)} on {serial} belongs to another user", _ELSEWHERE)
    if status != "own":
        raise NoDevice(f"The home folder {shown or '($HOME)'} is missing on {serial}, or cannot be entered", _ELSEWHERE)
    if re.search("[:;]", home):
        raise NoDevice(f"{shown} on {serial} has a colon or semicolon, which would split a library path", _ELSEWHERE)
    return folder


def noexec_mount(device: Device) -> str | None:
    """Return the mount point that the work folder is under, if programs cannot be run from it."""
    table = Read("/proc/mounts")
    mount, options = None, []
    for line in (device.ask(table).get(table) or b"").decode(errors="replace").splitlines():
        match line.split():
            case [_, escaped, _, flags, *_]:
                point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped)
                # The deepest counts, and of two at one place, the later.
                if f"{device.root}/".startswith(f"{point.rstrip('/')}/") and len(point) >= len(mount or ""):
                    mount, options = point, flags.split(",")
    return mount if "noexec" in options else None
