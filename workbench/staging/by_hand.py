"""The environment that a folder which someone staged by hand is likely to be started in."""

import posixpath
import re
import shlex

from workbench import storage
from workbench.staging.layout import Materials
from workbench.staging.loaders import ADSP_PATH, DSP_PATH, LD_PATH, SEARCH_PATHS

_HERE = re.compile(r"\$PWD\b|\$\{PWD\}|\$\(pwd\)|`pwd`")
_MOST_READ = 64 << 10


def likely_env(materials: Materials, overwrites_adsp: bool = False) -> dict[str, str]:
    """What is stated, or else each folder of libraries on its own loader's path, this chip's first."""
    folders: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for elf in sorted(materials.elves, key=lambda elf: elf.arch not in (None, materials.target.arch)):
        if not elf.interpreter:
            folders[elf.machine == "hexagon"][posixpath.dirname(elf.source.path).removesuffix("/cdsp")] = None
    stated = stated_env(materials)
    dsp_variable = DSP_PATH if overwrites_adsp and ADSP_PATH not in stated else ADSP_PATH
    return {LD_PATH: ":".join(folders[False]), dsp_variable: ";".join(folders[True])} | stated


def stated_env(materials: Materials) -> dict[str, str]:
    """What the folder's run.sh says, and over that, what the user does."""
    script = materials.folder.files().get("run.sh")
    try:
        text = storage.decode(script.head(_MOST_READ)) if script else ""
    except OSError:
        text = ""
    return search_paths_in(text, materials.folder.path) | dict(materials.setup.env)


def search_paths_in(script: str, folder: str) -> dict[str, str]:
    """Only the plain assignments: a value that needs a shell to work it out is left unknown."""
    values: dict[str, str] = {}
    for line in script.splitlines():
        try:
            words = shlex.shlex(line, posix=True, punctuation_chars=";&|")
            words.whitespace_split = True
            settings = [word.partition("=") for word in words]
        except ValueError:
            continue
        for name, equals, value in settings:
            if equals and name in SEARCH_PATHS:
                so_far = values.get(name, "")
                value = value.replace(f"${{{name}}}", so_far).replace(f"${name}", so_far)
                values[name] = _HERE.sub(lambda _: folder, value)
    return {name: value for name, value in values.items() if "$" not in value and "`" not in value}
