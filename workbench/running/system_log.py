"""Tells a run's own lines in the device's log from those of every other process."""

import posixpath
import re

from workbench.logs.formats import parse
from workbench.planning.plan import Plan

_PROCESS_NAME_LENGTH = 15
"""The kernel cuts a process's name to this."""
_ABOUT_THE_DSP = re.compile(r"dsp|fastrpc|remoteproc|q6v5", re.IGNORECASE)


def split(log: bytes, plan: Plan) -> tuple[bytes, bytes]:
    """The lines that concern a run, and the rest.

    A process is the run's if it logs under the name of a staged file. A line of another process counts if it names
    the run's folder or one of its programs, as a crash report does, or if the DSP or its driver wrote it.
    """
    staged = {
        posixpath.basename(path) for path in (*(file.destination for file in plan.files), *plan.programs.values())
    }
    programs = [re.escape(posixpath.basename(path)[:_PROCESS_NAME_LENGTH]) for path in plan.programs.values()]
    names_the_run = re.compile("|".join([re.escape(plan.folder), *(rf"[('/=]{name}" for name in programs)]))
    lines = [(line, parse(line.decode(errors="replace"))) for line in log.splitlines(keepends=True)]
    pids = {record.pid for _, record in lines if posixpath.basename(record.tag) in staged}
    own, others = bytearray(), bytearray()
    for line, record in lines:
        from_dsp = record.tag == "adsprpc" or (record.tag == "kernel" and _ABOUT_THE_DSP.search(record.message))
        is_own = (record.pid is not None and record.pid in pids) or from_dsp or names_the_run.search(record.message)
        (own if is_own else others).extend(line)
    return bytes(own), bytes(others)
