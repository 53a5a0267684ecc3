"""How a folder that someone staged by hand is likely to be started."""

import codecs
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from workbench import storage
from workbench.artifacts.kinds import Elf
from workbench.artifacts.source import Source
from workbench.findings import Finding, Severity
from workbench.planning.audit.shell_script import Script, read_script
from workbench.planning.inputs import PlanInputs
from workbench.planning.loadcheck.check import LoadCheck, check_loading
from workbench.planning.loadcheck.loaders import ADSP_PATH, DSP_PATH, LD_PATH, LaunchSpec
from workbench.planning.loadcheck.target import Target

_MOST_READ = 64 << 10
_FORGOTTEN = {LD_PATH: ("host-library-missing", {LD_PATH}), ADSP_PATH: ("skel-not-found", {ADSP_PATH, DSP_PATH})}
"""For each search path: the cause that forgetting it leads to, and the variables that can set it."""


@dataclass(frozen=True)
class StatedLaunch:
    """How the folder's run.sh starts the program. The user's own variables override the script's."""

    env: dict[str, str]
    cwd: str | None = None
    script: Script | None = None
    findings: tuple[Finding, ...] = ()

    def option(self, *flags: str) -> str | None:
        return self.script.option(*flags) if self.script else None

    def path(self, *flags: str) -> str | None:
        """Return the absolute path that the script gives to a flag, or None if that cannot be told."""
        named = self.option(*flags)
        path = named and posixpath.normpath(posixpath.join(self.cwd or "", named))
        return path if path and path.startswith("/") else None


def stated_launch(inputs: PlanInputs, programs: Iterable[Elf | Source]) -> StatedLaunch:
    """Read how the folder's run.sh, if it has one, starts one of these programs."""
    given = dict(inputs.setup.env)
    try:
        if not (file := inputs.folder.files().get("run.sh")):
            return StatedLaunch(given)
        saved = file.head(_MOST_READ)
    except OSError:
        return StatedLaunch(given)
    names = {(each.source if isinstance(each, Elf) else each).name for each in programs}
    script = read_script(storage.decode(saved), inputs.folder.path, names)
    # A relative entry means nothing where the working folder is unknown.
    paths = {name: value for name, value in script.search_paths.items() if script.cwd or _is_absolute(value)}
    return StatedLaunch(paths | given, script.cwd, script, tuple(_saved_by_windows(file.path, saved)))


def likely_env(inputs: PlanInputs, stated: StatedLaunch, overwrites_adsp: bool = False) -> dict[str, str]:
    """Return the stated variables. For a search path that is not stated, assume each folder of libraries."""
    libraries = [elf for elf in inputs.elves if not elf.interpreter]
    libraries.sort(key=lambda elf: elf.arch not in (None, inputs.target.arch))
    arm: dict[str, None] = {}
    dsp: dict[str, None] = {}
    for elf in libraries:
        folders = dsp if elf.machine == "hexagon" else arm
        folders[posixpath.dirname(elf.source.path).removesuffix("/cdsp")] = None
    dsp_variable = DSP_PATH if overwrites_adsp and ADSP_PATH not in stated.env else ADSP_PATH
    return {LD_PATH: ":".join(arm), dsp_variable: ";".join(dsp)} | stated.env


def check_script(
    inputs: PlanInputs, stated: StatedLaunch, start: LaunchSpec, target: Target, load_check: LoadCheck
) -> Iterator[Finding]:
    """Yield the faults of run.sh itself, such as a search path that it forgets and `likely_env` assumed."""
    yield from stated.findings
    if not stated.script:
        return

    for name, (cause, alike) in _FORGOTTEN.items():
        if not start.env.get(name) or stated.env.keys() & alike:
            continue
        without = replace(start, env={key: value for key, value in start.env.items() if key != name})
        if broken := _errors(check_loading(without, target, inputs.view, inputs.library_index)) - _errors(load_check):
            evidence = (f"without it: {min(broken)}", "the rest was checked as if it were set")
            fix = f"Before the program starts: export {name}={shlex.quote(start.env[name])}"
            if stated.script.left_unset >= alike:
                yield Finding(cause, Severity.WARNING, f"run.sh does not export {name}", evidence, fix)
            else:
                yield Finding(cause, Severity.NOTE, f"Could not tell that run.sh sets {name}", evidence, fix)


def _errors(load_check: LoadCheck) -> set[str]:
    return {finding.title for finding in load_check.findings if finding.severity is Severity.ERROR}


def _saved_by_windows(path: str, saved: bytes) -> Iterator[Finding]:
    if b"\r\n" in saved or saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        title = "run.sh was saved in a Windows format, which the device's shell cannot run"
        yield Finding("not-executable", Severity.WARNING, title, (path,), "Save it as UTF-8 with LF line ends.")


def _is_absolute(search_path: str) -> bool:
    return all(entry.startswith("/") for entry in re.split("[:;]", search_path) if entry)
