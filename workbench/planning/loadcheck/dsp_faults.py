"""Findings for what the DSP would not load."""

from collections.abc import Iterator, Mapping, Sequence

from workbench.artifacts.kinds import Elf, Role
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.boards import how_to_install
from workbench.planning.dsp_needs import LIBCXX
from workbench.planning.library_index import LibraryIndex, SearchScope
from workbench.planning.loadcheck.loaders import ADSP_PATH, DSP_PATH, DspLoader, Lookup, firmware_folders, walk
from workbench.planning.loadcheck.target import Target, describe
from workbench.planning.wording import LIBS, is_available, listed, names_are, not_readable, unreadable, what_became_of
from workbench.text import counted

_SKELS = (Role.QNN_SKEL, Role.GGML_SKEL, Role.SKEL)


def findings(
    skels: Sequence[Lookup], loader: DspLoader, env: Mapping[str, str], library_index: LibraryIndex
) -> Iterator[Finding]:
    """Yield the faults of the skels and of what they need. `env` includes the program's own changes."""
    target = loader.target
    for skel in skels:
        if skel.denied:
            yield not_readable([skel], "skel-not-found", Severity.ERROR)
        elif not skel.usable:
            yield _no_skel(skel, loader, env, library_index)
        elif skel.lacking:
            yield _lacks_symbols(skel, target)
    failed = [need for skel in skels for need in walk(skel.needs) if not need.usable]
    missing = [need for need in failed if need.found or not need.hidden]
    if missing and all(need.denied for need in missing):
        yield not_readable(missing, "dsp-dependency-missing", Severity.ERROR)
    elif missing:
        yield _no_dependency(missing, loader, env, library_index)
    elif failed:
        yield could_not_check(
            "dsp-dependency-missing",
            f"that the DSP has {listed(need.name for need in failed)}",
            (unreadable(failed), "the NPU can often load files from there all the same"),
            f"Only if the NPU then fails to start: {_where_to_get(failed[0].name, target)}",
        )
    if all(lookup.usable for lookup in walk(skels)):
        yield from _on_old_fastrpc(walk(skels), loader, env)
    yield from _older_libcxx(walk(skels), target)


def overwritten(given: str, used: str) -> Finding:
    title = f"{ADSP_PATH} has no effect: the program overwrites it"
    fix = f"Set {DSP_PATH} instead, which outranks it on all but old versions of FastRPC."
    return Finding("skel-not-found", Severity.NOTE, title, (f"set to {given}", f"becomes {used}"), fix)


def _no_skel(skel: Lookup, loader: DspLoader, env: Mapping[str, str], library_index: LibraryIndex) -> Finding:
    target = loader.target
    evidence = what_became_of(skel, target, library_index)
    if skel.found:
        title = f"{skel.name} is {describe(skel.found)}; the DSP needs {target.wants('DSP')}"
        fix = _where_to_get(skel.name, target)
    elif is_available(skel, target, library_index):
        title, fix = _why_not_found(skel, loader, env)
        evidence += _variables(env)
    else:
        title = f"{skel.name} is missing: it is the library that runs on the NPU (the skel)"
        fix = _where_to_get(skel.name, target)
        family = skel.name[:8]
        others = (elf for elf in library_index.given if isinstance(elf, Elf) and elf.role in _SKELS)
        if archs := sorted({elf.arch for elf in others if elf.arch and elf.name.startswith(family)}):
            evidence.append(f"the setup has it only for {', '.join(archs)}")
        evidence = evidence or ["not in the setup's folders, nor in the device's own"]
    return Finding("skel-not-found", Severity.ERROR, title, tuple(evidence), fix)


def _why_not_found(lookup: Lookup, loader: DspLoader, env: Mapping[str, str]) -> tuple[str, str]:
    """Return a title and a fix, for a good file that the DSP's search does not lead to."""
    variable = DSP_PATH if env.get(DSP_PATH, env.get(ADSP_PATH)) != env.get(ADSP_PATH) else ADSP_PATH
    if ":" in env.get(variable, ""):
        title = f"{variable} is split by ':', so the DSP does not find {lookup.name}"
        return title, "Separate its folders with ';', in quotes. FastRPC reads 'a:b' as one folder's name."
    without = {ADSP_PATH: env.get(ADSP_PATH, "")}
    if variable == DSP_PATH and DspLoader(loader.view, loader.target, loader.cwd, without).find(lookup.name).usable:
        title = f"{DSP_PATH} hides {ADSP_PATH}, so the DSP does not find {lookup.name}"
        return title, f"Unset {DSP_PATH}, or give both the same value. Even an empty one wins."
    title = f"{lookup.name} is not on the DSP's search path"
    return title, f"Move it to a folder that {variable} lists, or let Workbench stage it and set the variables."


def _no_dependency(
    needs: Sequence[Lookup], loader: DspLoader, env: Mapping[str, str], library_index: LibraryIndex
) -> Finding:
    first, target = needs[0], loader.target
    evidence = [line for need in needs for line in what_became_of(need, target, library_index)]
    fix = _where_to_get(first.name, target)
    given = library_index.at(SearchScope.GIVEN, first.name)
    mistaken = first.found or next((f for f in given if getattr(f, "machine", None) == "aarch64"), None)
    if is_available(first, target, library_index) and not first.found:
        title, fix = _why_not_found(first, loader, env)
        evidence += _variables(env)
    elif mistaken:
        title = f"{first.name} is {describe(mistaken)}; the DSP needs {target.wants('DSP')}"
        if is_available(first, target, library_index):
            fix = f"Remove {first.path}: the DSP takes the first file of that name, whatever it is."
    else:
        title = f"{names_are(needs)} missing: the NPU's library needs {target.wants('DSP')} builds"
    return Finding("dsp-dependency-missing", Severity.ERROR, title, tuple(dict.fromkeys(evidence)), fix)


def _lacks_symbols(skel: Lookup, target: Target) -> Finding:
    providers = [need.elf for need in walk(skel.needs) if need.elf]
    is_cxx = providers and any(symbol.startswith(("_Z", "__cxa", "__gxx")) for symbol in skel.lacking)
    whose = "its libc++ lacks" if is_cxx else "the DSP's firmware lacks"
    return Finding(
        "dsp-dependency-missing",
        Severity.ERROR,
        f"{skel.name} needs {counted(len(skel.lacking), 'symbol')} that {whose}",
        (f"unresolved: {listed(skel.lacking)}", *(f"not in {elf.source}" for elf in providers)),
        _where_to_get(LIBCXX[0], target) if is_cxx else "Use an older SDK or runtime, or update the device.",
    )


def _on_old_fastrpc(lookups: Sequence[Lookup], loader: DspLoader, env: Mapping[str, str]) -> Iterator[Finding]:
    old = DspLoader(loader.view, loader.target, loader.cwd, env, old=True)
    if lost := [lookup for lookup in lookups if not old.find(lookup.name).usable]:
        by_cwd = any(lookup.path == f"{loader.cwd}/{lookup.name}" for lookup in lost)
        when = f" only when started from {loader.cwd}, and" if by_cwd else ", but"
        yield Finding(
            "dsp-dependency-missing" if lost[0].wanted_by else "skel-not-found",
            Severity.NOTE,
            f"{names_are(lost)} found{when} not by old versions of FastRPC",
            (*(f"at {lookup.path}" for lookup in lost), f"those search only {ADSP_PATH}={env.get(ADSP_PATH, '')}"),
            "Only if loading fails: copy the files into the first of those folders.",
        )


def _older_libcxx(lookups: Sequence[Lookup], target: Target) -> Iterator[Finding]:
    vendors_own = ("/vendor/", *firmware_folders(target))
    for elf in (each.elf for each in lookups if not (each.path or "").startswith(vendors_own)):
        if elf and elf.role is Role.LIBCXX and target.arch not in (None, elf.arch):
            title = f"{elf.name} is built for {elf.arch}, an older DSP than this {target.arch}"
            fix = f"It should load. If it does not: {_where_to_get(elf.name, target)}"
            yield Finding("dsp-dependency-missing", Severity.NOTE, title, (str(elf.source),), fix)


def _where_to_get(name: str, target: Target) -> str:
    arch = target.arch or "vNN"
    if name in LIBCXX and target.os == "linux":
        return f"{how_to_install('DSP files', target.facts)} Or add Qualcomm's Hexagon Tools to {LIBS}."
    if name in LIBCXX:
        return (
            f"Add Qualcomm's Hexagon Tools, from the Hexagon SDK, to {LIBS}: {' and '.join(LIBCXX)} "
            f"are in Tools/target/hexagon/lib/{arch}/G0/pic. The QAIRT SDK does not have them."
        )
    if name.startswith("libQnn"):
        return f"Add to {LIBS} a QAIRT (QNN) SDK that has lib/hexagon-{arch}/unsigned/{name}, and its stub."
    if name.startswith("libggml-htp"):
        return f"Use a llama.cpp package that has lib/{name}, or another backend."
    return f"Add the folder that has a {target.wants('DSP')} build of {name} to {LIBS}."


def _variables(env: Mapping[str, str]) -> list[str]:
    return [f"{name}={env[name]}" for name in (DSP_PATH, ADSP_PATH) if name in env]
