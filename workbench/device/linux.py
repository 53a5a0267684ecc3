"""Where Workbench works on a Linux system, whether it is reached by SSH or is this computer."""

import re
from shlex import quote

from workbench.device.channel import HOME_VARIABLE, chosen_home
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
