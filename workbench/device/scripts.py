"""Each request as POSIX shell, with the reader of its output.

The scripts keep to what toybox 0.8.0 (Android 10), BusyBox and coreutils share, and fork as little as they can.
"""

import base64
import posixpath
import re
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from shlex import join, quote
from typing import Any, Literal

from workbench.device import requests as r
from workbench.device.channel import Result
from workbench.device.requests import Completed, Entry, Reason, Refused, Request, Running

OWNER_VARIABLE = "WORKBENCH_OWNER"
# `within SECONDS COMMAND...` stands in for timeout. In toybox 0.8.9 (Android 14) that races with a child
# that ends quickly, and then reports exit code 127, or hangs.
PRELUDE = """export LC_ALL=C
within() {
  seconds=$1; shift
  { "$@" <&8 8<&- & } 8<&0; child=$!
  (sleep $seconds && kill -s KILL $(grep -ls ") . $child " /proc/[0-9]*/stat | cut -d/ -f3) $child
  ) </dev/null >/dev/null 2>&1 9<&- & timer=$!
  wait $child 2>/dev/null; ended=$?
  kill -s KILL $timer 2>/dev/null; wait $timer 2>/dev/null
  return $ended
}"""

LEASE_SECONDS = 30
_USER_VARIABLE, _LOCK_VARIABLE = "WORKBENCH_USER", "WORKBENCH_LOCK"

_STAT_FORMAT = "'%f %s %i %Z %z|%n'"
_STAT_LINE = re.compile(r"^([0-9a-f]+) (\d+) (\d+) (\d+) [^|.]*\.?(\d*)[^|]*\|(.*)$", re.MULTILINE)
_KINDS: dict[int, Literal["file", "folder", "link", "other"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}
_NO_SUCH_PROGRAM = 127
_NOT_INSTALLED = "is not on this device"
_REASONS = {
    "No such file or directory": Reason.MISSING,
    "Not a directory": Reason.MISSING,
    "Permission denied": Reason.DENIED,
    "No space left on device": Reason.DISK_FULL,
    "Disk quota exceeded": Reason.DISK_FULL,
    "decompress failed": Reason.DAMAGED,
    "Decoding error": Reason.DAMAGED,
}


@dataclass(frozen=True)
class Step:
    """One request's script, and how to read its output."""

    subject: str
    script: str
    read: Callable[[Result], object] = lambda _: None
    may_fail: bool = False
    """A failing status still leaves an answer to read."""

    def answer(self, result: Result) -> object:
        """Return what was read, or a Refused."""
        try:
            if result.status and not self.may_fail:
                raise refusal(self.subject, result.stderr, result.status)
            return self.read(result)
        except Refused as refused:
            return refused


def refusal(subject: str, complaint: str, status: int = 1) -> Refused:
    # A tool that is missing says nothing about the file that it was to read.
    if status != _NO_SUCH_PROGRAM:
        for message, reason in _REASONS.items():
            if message in complaint:
                return Refused(subject, reason)
    return Refused(subject, Reason.FAILED, complaint.strip().partition("\n")[0])


def step(request: Request[Any], root: str) -> Step:
    """Return the script for a request, on a device whose work folder is `root`."""
    match request:
        case r.Read(path, 0, limit):
            return Step(path, f"head -c {limit} {quote(path)}", lambda result: result.stdout)
        case r.Read(path, offset, limit):
            # toybox's tail would read all that it skips. These seek, and leave head the file at that place.
            seek = f"dd bs=1 skip={offset - 1} count=1 || xxd -s {offset - 1} -l 1"
            script = f"{{ {{ {seek}; }} >/dev/null 2>&1 && head -c {limit}; }} <{quote(path)}"
            return Step(path, f"head -c 1 {quote(path)} >/dev/null && {script}", lambda result: result.stdout)
        case r.ReadEach(patterns):
            # With two files or more, head names each one.
            script = f"head -c 4096 /dev/null {' '.join(map(_glob, patterns))}"
            return Step("files", _unless_missing(script), _named_texts)
        case r.Stat(path, settle):
            # `send` holds a lock on its file. One whose connection died unnoticed never lets go.
            wait = f"within 15 flock 0 2>/dev/null <{quote(path)}; " if settle else ""
            script = f"{wait}stat -L -c {_STAT_FORMAT} {quote(path)}"
            return Step(path, script, lambda result: _entry(path, result))
        case r.Find():
            return Step(request.folder, _find(request), _entries)
        case r.Hash(paths):
            script = "\n".join(f"sha256sum /dev/null {join(group)}" for group in _groups(paths))
            return Step("files", _unless_missing(script or "true"), _hashes)
        case r.FreeSpace(path):
            climb = "" if path else 'until [ -e "$place/" ]; do place=${place%/*}; done; place=$place/; '
            script = f"place={quote(path or root)}; {climb}stat -f -c '%a %S' \"$place\""
            return Step(path or root, script, lambda result: _free_bytes(path or root, result))
        case r.Run():
            return Step(request.argv[0], _run(request), lambda result: _completed(request, result), True)
        case r.ListRunning():
            return Step("processes", _unless_missing(_grep_owner("-H", "", "[0-9]*")), _running)
        case r.ListUsers(folder):
            start = f"{_USER_VARIABLE}={folder}|"
            script = f"grep -aszhF {quote(start)} /proc/[0-9]*/environ; true"
            return Step(
                folder, script, lambda result: sorted(set(re.findall(f"{re.escape(start)}([^\0\n]*)", result.text)))
            )
        case r.Kill(Running(pid, owner)):
            # The pid may have passed to another process since it was listed.
            return Step(str(pid), f"{_grep_owner('-q', owner, str(pid))} && kill -s KILL {pid}; true")
        case r.Write(path, data, executable):
            draft = f"{path}.{secrets.token_hex(4)}.part"
            write = f"echo {base64.b64encode(data).decode()} | base64 -d >{quote(draft)}"
            clean_up = f"{{ rm -f {quote(draft)}; false; }}"
            return Step(path, f"{folder_for(path)} && {write} && {_move(draft, path, executable)} || {clean_up}")
        case r.Move(source, path, executable):
            return Step(path, f"{folder_for(path)} && {_move(source, path, executable)}")
        case r.Copy(source, path):
            return Step(path, f"{folder_for(path)} && cat {quote(source)} >{quote(path)}")
        case r.Unpack():
            return Step(request.folder, _unpack(request))
        case r.Link(target, path):
            return Step(path, f"{folder_for(path)} && ln -sfn {quote(target)} {quote(path)}")
        case r.Remove(paths):
            return Step("files", " && ".join(f"rm -rf {join(group)}" for group in _groups(paths)) or "true")
    raise TypeError(f"No script for {request!r}")


def receive(path: str, append: bool, private: bool = False, decompress: str | None = None) -> str:
    """Write stdin to a file and print its hash, which costs no second read. Or write what `decompress` makes of it.

    The lock is what Stat's `settle` waits for. toybox's tee fails without saying why. A board that loses its
    power must not be left with a name and no contents.
    """
    file = quote(path)
    why = f"[ $(stat -f -c %a {file}) -lt 256 ] && echo 'No space left on device' || echo 'it cannot be written'"
    write = f"{{ tee {'-a ' if append else ''}{file} || {{ {why}; }} >&2; }} | sha256sum"
    if decompress:
        write = f"{{ {decompress}; }} {'>>' if append else '>'}{file}"
    flush = f"{{ fsync {file} || sync {file}; }} 2>/dev/null; true"
    prepare = f"{folder_for(path)} && umask 077" if private else folder_for(path)
    return f"{prepare} && {{ flock -n 0 2>/dev/null <&9; {write} && {{ {flush}; }}; }} 9>>{file}"


def hold_lock(folder: str, user: str | None, make: bool) -> str:
    """Lock a folder, print a line, and keep the lock for as long as a line of input comes in each lease.

    A busy lock fails in silence. There is a lease because adbd may never notice that a Wi-Fi connection has died.
    dash's read has no -t, but an SSH link has a lease of its own.
    """
    path = quote(folder)
    # Without flock, as on many a BusyBox, a holder names its lock in its environment, and then looks for a rival's.
    # Two that come at once may both give way, but never both hold it.
    shared, exclusive = (f"{_LOCK_VARIABLE}={kind}{folder}|" for kind in "sx")
    rivals = f"-e {quote(exclusive)}" if user else f"-e {quote(exclusive)} -e {quote(shared)}"
    wait = f"""unset {_LOCK_VARIABLE}
[ -z "$1" ] || for rival in $(exec grep -alszF {rivals} /proc/[0-9]*/environ); do
  [ $rival = /proc/$$/environ ] || exit 0
done
echo held; while read -r -t {LEASE_SECONDS} _ 2>/dev/null; ended=$?; [ $ended = 0 ]; do :; done
[ $ended != 2 ] || cat >/dev/null"""
    # A user's name is in the environment of the shell that waits too, so it cannot outlast the lock.
    settings = [shared, f"{_USER_VARIABLE}={folder}|{user}"] if user else [exclusive]
    return f"""{f"mkdir -p {path}" if make else f"[ -d {path} ]"} && {{
  complaint=$(flock -n {"-s" if user else "-x"} 0 2>&1 <&9) || [ "$complaint" ] || exit 0
  [ /proc/self/fd/9 -ef {path} ] && env {join(settings)} sh -c {quote(wait)} sh "$complaint"
}} 9<{path}"""


def folder_for(path: str) -> str:
    folder = quote(posixpath.dirname(path))
    return f"{{ [ -d {folder} ] || mkdir -p {folder}; }}"


def _needs(program: str) -> str:
    complaint = quote(f"{program} {_NOT_INSTALLED}")
    return f"{{ command -v {quote(program)} >/dev/null || (echo {complaint} >&2; exit {_NO_SUCH_PROGRAM}); }}"


def _unless_missing(script: str) -> str:
    """Succeed although some files could not be read, but not without the tool."""
    return f"{script}; [ $? != {_NO_SUCH_PROGRAM} ]"


def _groups(paths: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
    """Split paths into groups that each fit one command's arguments."""
    return (paths[start : start + 100] for start in range(0, len(paths), 100))


def _glob(pattern: str) -> str:
    parts = re.split(r"([*?]|\[[\w-]+\])", pattern)
    return "".join(part if index % 2 else quote(part) for index, part in enumerate(parts) if part)


def _move(source: str, path: str, executable: bool) -> str:
    move = f"mv -f {quote(source)} {quote(path)}"
    return f"chmod 755 {quote(source)} && {move}" if executable else move


def _unpack(request: r.Unpack) -> str:
    scratch = f"{request.archive}.unpacked"
    by_folder: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name in request.names:
        by_folder[posixpath.dirname(f"{request.folder}/{name}")] += (f"./{name}",)
    steps = [f"mkdir -p {join([scratch, *by_folder])}", f"cd {quote(scratch)}"]
    steps.append(f"tar -xof - <{quote(request.archive)}")
    for folder, names in by_folder.items():
        steps += [f"mv -f {join(group)} {quote(folder)}/" for group in _groups(names)]
    return f"(trap {quote(join(['rm', '-rf', scratch, request.archive]))} EXIT; {' && '.join(steps)})"


def _grep_owner(flag: str, owner: str, pids: str) -> str:
    return f"grep -asz {flag} {quote(f'^{OWNER_VARIABLE}={owner}')} /proc/{pids}/environ"


def _find(request: r.Find) -> str:
    folder = quote(request.folder.rstrip("/") + "/")
    follow = " -L" if request.follow else ""
    names = " -o ".join(f"-name {quote(name)}" for name in request.names)
    find = f"find{follow} {folder} -mindepth 1 -maxdepth {request.depth}" + (rf" \( {names} \)" if names else "")
    describe = f"{find} -exec stat{follow} -c {_STAT_FORMAT} {{}} +"
    if request.depth == 1 and request.names and not re.search(r"[*?\[/]", "".join(request.names)):
        # find looks at every file, and Android logs a denial for each that the shell may not see.
        describe = f"stat{follow} -c {_STAT_FORMAT} {join(posixpath.join(request.folder, n) for n in request.names)}"
    # ls runs only to say why the folder cannot be read.
    listing = f"if [ -r {folder}. ]; then {describe}; true; else ls {folder}. >/dev/null; false; fi"
    return f"{_needs('find')} && {_needs('stat')} && {listing}"


def _run(request: r.Run) -> str:
    settings = ["env", *(f"{name}={value}" for name, value in request.env)] if request.env else []
    script = f"within {request.timeout} {join([*settings, *request.argv])}"
    if request.only_lines_with:
        script += f" | grep -aF -e {quote(request.only_lines_with)}"
    return f"{_needs(request.argv[0])} && {script}"


def _completed(request: r.Run, result: Result) -> Completed:
    if result.status == _NO_SUCH_PROGRAM and _NOT_INSTALLED in result.stderr:
        raise Refused(request.argv[0], Reason.MISSING)
    if result.status == 128 + 9:
        raise Refused(request.argv[0], Reason.TIMED_OUT, f"no answer in {request.timeout} s")
    return Completed(result.status, result.text, result.stderr)


def _named_texts(result: Result) -> dict[str, str]:
    _, *parts = re.split(r"^==> (/.*) <==$", result.text, flags=re.MULTILINE)
    return {path: text.strip() for path, text in zip(parts[::2], parts[1::2], strict=True) if path != "/dev/null"}


def _entries(result: Result) -> list[Entry]:
    entries = []
    for raw_mode, size, inode, changed, nanoseconds, path in _STAT_LINE.findall(result.text):
        mode = int(raw_mode, 16)
        kind = _KINDS.get(stat.S_IFMT(mode), "other")
        stamp = f"{inode}:{size}:{changed}.{nanoseconds}"
        entries.append(Entry(posixpath.normpath(path), kind, int(size), bool(mode & stat.S_IXUSR), stamp))
    return sorted(entries, key=lambda entry: entry.path)


def _entry(path: str, result: Result) -> Entry:
    if entries := _entries(result):
        return entries[0]
    raise Refused(path, Reason.FAILED, "stat gave an answer of an unknown form")


def _hashes(result: Result) -> dict[str, str]:
    hashes = {}
    for escaped, digest, path in re.findall(r"^(\\?)([0-9a-f]{64})  (.*)$", result.text, re.MULTILINE):
        hashes[path.replace("\\\\", "\\") if escaped else path] = digest
    hashes.pop("/dev/null", None)
    return hashes


def _free_bytes(path: str, result: Result) -> int:
    # Multiplied here, since the device's shell counts in 32 bits.
    if found := re.fullmatch(r"(\d+) (\d+)\s*", result.text):
        return int(found[1]) * int(found[2])
    raise Refused(path, Reason.FAILED, "stat gave an answer of an unknown form")


def _running(result: Result) -> list[Running]:
    found = re.findall(rf"/proc/(\d+)/environ:{OWNER_VARIABLE}=([\w-]+)", result.text)
    return [Running(int(pid), owner) for pid, owner in found]
