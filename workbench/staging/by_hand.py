"""How a folder that someone staged by hand is likely to be started."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from workbench import storage
from workbench.diagnosis.findings import Finding, Severity
from workbench.staging.layout import Materials
from workbench.staging.loaders import ADSP_PATH, DSP_PATH, LD_PATH
from workbench.staging.shell_script import Script, read_script
from workbench.staging.start import Start

_MOST_READ = 64 << 10


@dataclass(frozen=True)
class Stated:
    """What the folder's run.sh says, and over that, what the user does."""

    env: dict[str, str]
    cwd: str | None = None
    script: Script | None = None

    def option(self, *flags: str) -> str | None:
        return self.script.option(*flags) if self.script else None


def stated_launch(materials: Materials) -> Stated:
    given = dict(materials.setup.env)
    file = materials.folder.files().get("run.sh")
    try:
        script = file and read_script(storage.decode(file.head(_MOST_READ)), materials.folder.path)
    except OSError:
        script = None
    if not script:
        return Stated(given)
    # A relative entry means nothing where the working folder is unknown.
    paths = {name: value for name, value in script.search_paths.items() if script.cwd or _is_absolute(value)}
    return Stated(paths | given, script.cwd, script)


def likely_env(materials: Materials, stated: Stated, overwrites_adsp: bool = False) -> dict[str, str]:
    """What is stated, or else each folder of libraries on its own loader's path, this chip's first."""
    libraries = [elf for elf in materials.elves if not elf.interpreter]
    libraries.sort(key=lambda elf: elf.arch not in (None, materials.target.arch))
    arm: dict[str, None] = {}
    dsp: dict[str, None] = {}
    for elf in libraries:
        folders = dsp if elf.machine == "hexagon" else arm
        folders[posixpath.dirname(elf.source.path).removesuffix("/cdsp")] = None
    dsp_variable = DSP_PATH if overwrites_adsp and ADSP_PATH not in stated.env else ADSP_PATH
    return {LD_PATH: ":".join(arm), dsp_variable: ";".join(dsp)} | stated.env


def assumed_dsp_path(stated: Stated, start: Start) -> list[Finding]:
    """Forgetting the variable is a common fault, which the audit would hide by assuming the right value."""
    if not (stated.script and start.env.get(ADSP_PATH)) or stated.env.keys() & {ADSP_PATH, DSP_PATH}:
        return []
    title = f"Could not tell that run.sh sets {ADSP_PATH}"
    fix = f"If the skel fails to load, export {ADSP_PATH}={shlex.quote(start.env[ADSP_PATH])} first."
    return [Finding("skel-not-found", Severity.NOTE, title, ("it was checked as if that were set",), fix)]


def _is_absolute(search_path: str) -> bool:
    return all(entry.startswith("/") for entry in re.split("[:;]", search_path) if entry)
