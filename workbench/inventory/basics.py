"""The facts that reading alone can give. An Android device answers in one round trip."""

import posixpath
import re
import struct
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from workbench.device.protocol import Device
from workbench.device.requests import Answers, Find, Reason, Refused, Request, Run, Stat
from workbench.device.telemetry import kilobyte_fields
from workbench.inventory import boards
from workbench.inventory import questions as q
from workbench.inventory.cpu import CpuInfo
from workbench.inventory.facts import (
    BOARD_FACTS,
    UNKNOWN,
    Fact,
    Facts,
    arch_of,
    best,
    first_known,
    gpu_name,
    merge,
    one_line,
    stated,
    whole_number,
)
from workbench.inventory.identity import Clues
from workbench.job import Job, in_background

T = TypeVar("T")

_EM_HEXAGON = 164
_ABIS = {"aarch64": "arm64-v8a", "armv7l": "armeabi-v7a", "armv8l": "armeabi-v7a", "i686": "x86"}
_X86_MAKERS = {"GenuineIntel": "Intel", "AuthenticAMD": "AMD"}


@dataclass(frozen=True)
class Basics:
    """The facts that were read, and the clues from which the chip is then identified."""

    facts: Facts
    clues: Clues


_read_ahead: dict[Device, Future[Basics]] = {}


def read_ahead(device: Device) -> None:
    """Begin the next `read_basics` now, so that the device answers while a command is still loading its code."""
    _read_ahead[device] = in_background(lambda: _ask_basics(device, None))


def read_basics(device: Device, job: Job | None = None) -> Basics:
    begun = _read_ahead.pop(device, None)
    return begun.result() if begun else _ask_basics(device, job)


def _ask_basics(device: Device, job: Job | None) -> Basics:
    first = device.ask(*q.FIRST, job=job)
    props = parse_props(_output(first, q.GETPROP).value or "")
    files = first.get(q.FILES) or {}
    cpu = CpuInfo(_text(first.get(q.CPUINFO)))

    nodes = _paths(first, [q.NODES], "*")
    system, places, answers, compatible = _android(props), q.ANDROID, first, ""
    if "ro.build.version.sdk" not in props:
        answers = first | device.ask(*q.WITHOUT_ANDROID, *boards.questions(nodes.value or ()), job=job)
        compatible = one_line(_text(answers.get(q.COMPATIBLE)).strip("\0").rpartition("\0")[2])
        # Some Linux boards have a getprop too.
        linker = answers.get(q.ANDROID_LINKER)
        if "/etc/os-release" in files or not (props or linker):
            if reads := boards.long_configs(answers):
                answers |= device.ask(*reads, job=job)
            model = _text(answers.get(q.BOARD_MODEL)).rstrip("\0\n")
            system, places = (
                merge(_linux(answers, files), boards.read_board(answers, nodes.value or (), model)),
                q.LINUX,
            )
        elif not props:
            system = replace(system, os=Fact("android", q.ANDROID_LINKER.path), abi=_linux(answers, files).abi)
    if folders := system.dsp_folders.value:
        searches = tuple(map(q.dsp_files_in, folders))
        answers |= device.ask(*searches, q.header_of(f"{folders[0]}/cdsp/fastrpc_shell_3"), job=job)
        places = replace(places, dsp=(*searches, *places.dsp))

    shells = _paths(answers, places.dsp, "fastrpc_shell*_[34]")
    dsp = Facts(
        htp_arch=_shell_arch(device, answers, shells, job),
        npu_count=next((Fact(2, path) for path in nodes.value or () if "cdsp1" in path), UNKNOWN),
        fastrpc=nodes,
        fastrpc_library=_paths(answers, places.cpu, "libcdsprpc.so*"),
        hexagon_libcxx=_paths(answers, places.dsp, "libc++.so.1"),
        vendor_qnn=_paths(answers, [*places.cpu, *places.dsp], "libQnnHtp*"),
        dsp_shell=shells,
        opencl_library=_paths(answers, places.cpu, "libOpenCL.so*"),
    )
    soc_folder = next((f for f in q.SOC_FOLDERS if whole_number(files.get(f"{f}/soc_id"))), q.SOC_FOLDERS[-1])
    clues = Clues(
        props=props,
        soc_id=_soc_id(first, files, props, soc_folder),
        soc0={name: one_line(files.get(f"{soc_folder}/{name}", "")) for name in ("family", "chip_id", "machine")},
        compatible=compatible,
        hardware=cpu.first("Hardware"),
        x86=Fact(_X86_MAKERS.get(cpu.first("vendor_id")), "/proc/cpuinfo"),
        x86_name=stated(cpu.first("model name"), "/proc/cpuinfo"),
        qualcomm_driver=next(iter(nodes.value or ()), q.GPU_MODEL if files.get(q.GPU_MODEL) else ""),
    )
    return Basics(merge(system, dsp, _hardware(first, files, cpu)), clues)


def parse_props(dump: str) -> dict[str, str]:
    """Read getprop's output. Of a value with several lines, keep the first."""
    lines = re.findall(r"^\[([\w.@:-]+)\]: \[(.*)", dump, re.MULTILINE)
    return {name: value.rstrip().removesuffix("]") for name, value in lines}


def _android(props: dict[str, str]) -> Facts:
    def prop(*names: str) -> Fact[str]:
        missing = f"{names[-1]} is not set" if props else "getprop gave no answer"
        return first_known(*(stated(props.get(name), name, missing) for name in names))

    model, maker = prop("ro.product.marketname", "ro.product.model"), prop("ro.product.manufacturer").value
    if model.value and maker and maker.lower() not in f"{model.value.lower()} unknown":
        model = replace(model, value=f"{maker[0].upper()}{maker[1:]} {model.value}")
    level, abis = prop("ro.build.version.sdk"), prop("ro.product.cpu.abilist")
    not_a_board: Fact[Any] = Fact(None, "only Linux boards are asked this")
    return Facts(
        **dict.fromkeys(BOARD_FACTS, not_a_board),
        model=model,
        os=Fact("android", "getprop"),
        os_version=prop("ro.build.version.release"),
        api_level=Fact(whole_number(level.value), level.source),
        build_type=prop("ro.build.type"),
        build=prop("ro.build.fingerprint", "ro.build.id"),
        abi=prop("ro.product.cpu.abi"),
        abis=Fact(tuple(abis.value.split(",")) if abis.value else None, abis.source),
    )


def _linux(answers: Answers, files: dict[str, str]) -> Facts:
    uname = _output(answers, q.UNAME)
    kernel, _, machine = (uname.value or "").strip().rpartition(" ")
    abi = stated(_ABIS.get(machine, machine), "uname", uname.source)
    release = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", files.get("/etc/os-release", ""), re.MULTILINE))
    name = release.get("PRETTY_NAME")
    not_android: Fact[Any] = Fact(None, "not Android")
    return Facts(
        model=stated(_text(answers.get(q.BOARD_MODEL)), "device tree", "no device tree names the board"),
        os=Fact("linux", "/etc/os-release" if name else "no Android properties"),
        os_version=stated(name, "/etc/os-release", "/etc/os-release names no system"),
        distribution=stated(release.get("ID"), "/etc/os-release", "/etc/os-release names no system"),
        api_level=not_android,
        build_type=not_android,
        build=stated(kernel, "uname", uname.source),
        abi=abi,
        abis=Fact((abi.value,) if abi.value else None, abi.source),
    )


def _hardware(answers: Answers, files: dict[str, str], cpu: CpuInfo) -> Facts:
    memory = kilobyte_fields(files.get("/proc/meminfo", ""))
    max_khz = {
        int(match[1]): khz
        for path, text in files.items()
        if (match := re.search(r"/cpu([0-9]{1,4})/cpufreq/", path)) and (khz := whole_number(text))
    }
    enforcing = {"1": "Enforcing", "0": "Permissive"}.get(files.get(q.SELINUX, ""))
    getenforce = _output(answers, q.GETENFORCE)
    return Facts(
        selinux=best(stated(getenforce.value, "getenforce", getenforce.source), _read(enforcing, q.SELINUX)),
        cpu_clusters=_read(cpu.clusters(max_khz) or None, "/proc/cpuinfo"),
        cpu_features=_read(cpu.features(), "/proc/cpuinfo"),
        memory_total=_read(memory.get("MemTotal"), "/proc/meminfo"),
        memory_available=_read(memory.get("MemAvailable"), "/proc/meminfo"),
        storage_free=_answer(answers, q.STORAGE, q.STORAGE.path),
        gpu=_read(gpu_name(files.get(q.GPU_MODEL, "")), "sysfs gpu_model"),
    )


def _soc_id(answers: Answers, files: dict[str, str], props: dict[str, str], folder: str) -> Fact[int]:
    for text, source in (
        (files.get(f"{folder}/soc_id") or _text(answers.get(q.SOC_ID)), "sysfs"),
        (files.get(q.OLD_SOC_ID), "sysfs"),
        (props.get("ro.vendor.qti.soc_id"), "ro.vendor.qti.soc_id"),
    ):
        if number := whole_number(text):
            return Fact(number, source)
    return Fact(None, _answer(answers, q.SOC_ID, f"{q.SOC_ID.path} holds no number").source)


def _shell_arch(device: Device, answers: Answers, shells: Fact[tuple[str, ...]], job: Job | None) -> Fact[str]:
    """Read the DSP's arch from fastrpc_shell's header. That program comes with the firmware, and is built for it."""
    request = q.USUAL_SHELL
    if not answers.get(request):
        others = [path for path in shells.value or () if path != request.path]
        if not others:
            return Fact(None, shells.source if shells.value is None else "no readable fastrpc_shell")
        request = q.header_of(others[0])
        if request not in answers:
            answers = device.ask(request, job=job)
    header = _answer(answers, request, f"{posixpath.basename(request.path)} header")
    if header.value is None:
        return Fact(None, header.source)
    magic, machine, flags = struct.unpack_from("<6s12xH16xI", header.value.ljust(40, b"\0"))
    arch = arch_of(flags) if (magic, machine) == (b"\x7fELF\1\1", _EM_HEXAGON) else None
    return Fact(arch, header.source if arch else f"{request.path} is not a Hexagon program")


def _paths(answers: Answers, searches: Iterable[Find | Stat], name: str) -> Fact[tuple[str, ...]]:
    """Collect the paths that match a name. If there is none and a place is unreadable, the answer is unknown."""
    found: list[str] = []
    refusals = []
    for search in searches:
        if isinstance(search, Stat) and not fnmatchcase(posixpath.basename(search.path), name):
            continue
        try:
            entries = [answers[search]] if isinstance(search, Stat) else answers[search]
            found += [one_line(e.path) for e in entries if fnmatchcase(posixpath.basename(e.path), name)]
        except Refused as refused:
            if refused.reason is not Reason.MISSING:
                refusals.append(one_line(refused.title))
    return Fact(None, "; ".join(refusals)) if refusals and not found else Fact(tuple(found), "file system")


def _answer(answers: Answers, request: Request[T], source: str) -> Fact[T]:
    try:
        return Fact(answers[request], source)
    except Refused as refused:
        return Fact(None, one_line(refused.title))


def _output(answers: Answers, request: Run) -> Fact[str]:
    run = _answer(answers, request, f"{request.argv[0]} gave no answer")
    return Fact(run.value.stdout if run.value and run.value.exit_code == 0 else None, run.source)


def _read(value: T | None, source: str) -> Fact[T]:
    return Fact(value, source if value is not None else f"{source} is missing, unreadable or does not say")


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")
