"""`workbench diagnose`, as a whole process: beside lnav, at other sizes, and on hostile files."""

import os
import random
import re
import tarfile
import tempfile
import zipfile
from pathlib import Path

from tests.benchmarks import synthetic_log
from tests.benchmarks.harness import WORKBENCH, Row, by_turns, command, seconds

_LINE = re.compile(rb"(\S+ \S+) +(\d+) +(\d+) (\w) ([^:\n]+?) *: (.*)")
BUGREPORT_START = b"== dumpstate: 2026-03-14\n------ SYSTEM LOG (logcat) ------\n"
FORMS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "brief": lambda text: _LINE.sub(rb"\4/\5(\2): \6", text),
    "from Android Studio": lambda text: _LINE.sub(rb"2026-\1 \2-\3 \5  com.example  \4  \6", text),
    "long": lambda text: _LINE.sub(rb"[ \1 \2:\3 \4/\5 ]\n\6\n", text),
}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "logcat.log")
        # An installed package has its bytecode, whatever this shell says.
        installed = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        ours = command(WORKBENCH, "diagnose", "--json", path, ok=(1,), env=installed)
        any_answer = command(WORKBENCH, "diagnose", path, ok=(0, 1, 2), env=installed)
        home = {**os.environ, "HOME": folder, "XDG_CONFIG_HOME": folder}
        lnav = command("lnav", "-nN", "-c", ":filter-in QnnDsp|dlerror|CRASHED", path, env=home)

        synthetic_log.write(path, 1_000_000)
        own, peers = by_turns(ours, lnav, 9)
        yield Row("diagnose, 1M lines", own, "s", "lnav, loading and filtering", peers, 2)
        threadtime = path.read_bytes()
        for name, restate in FORMS.items():
            path.write_bytes(restate(threadtime))
            own, peers = by_turns(ours, lnav)
            yield Row(f"diagnose, 1M lines, {name}", own, "s", "lnav", peers, 2)
        for name, lines in (("1,000", 1_000), ("10M", 10_000_000)):
            synthetic_log.write(path, lines)
            yield Row(f"diagnose, {name} lines", seconds(ours))

        for lines in (100_000, 1_000_000):
            log = synthetic_log.write(Path(folder, "inner.txt"), lines)
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("bugreport.txt", BUGREPORT_START + log.read_bytes())
                archive.writestr("main_entry.txt", "bugreport.txt")
            yield Row(f"diagnose, a bug report's zip of {lines:,} lines", seconds(ours))
            with tarfile.open(path, "w:gz", compresslevel=1) as archive:
                archive.add(log, "logcat.txt")
            yield Row(f"diagnose, a .tar.gz of {lines:,} lines", seconds(ours))

        for name, data in hostile_files():
            path.write_bytes(data)
            yield Row(f"diagnose, {name}", seconds(any_answer, 1))
        yield Row("explain", seconds(command(WORKBENCH, "explain", "0x80000406", env=installed)))
        yield Row("explain, by words", seconds(command(WORKBENCH, "explain", "gibberish", env=installed)))


def hostile_files():
    stamp, error = b"03-14 09:00:00.%06d  4242  4250 E run: ", b"QnnDsp <E> Failed to load skel, error: 1008\n"
    yield "a million repeats of one error", b"".join(stamp % n + error for n in range(1_000_000))
    varied = b"Error 0x8000040d: remote_handle64_invoke failed for handle 0x%x, method 5 on domain 3\n"
    yield "a million errors that all differ", b"".join(stamp % n + varied % (n + 16) for n in range(1_000_000))
    yield "one line of 50 MB", b"Failed to load " * 3_333_333
    yield "50 MB of binary junk", random.Random(0).randbytes(50_000_000)
