"""The slow sources of facts: programs that are run on the device. Where one fails, a later one takes over."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from workbench.device.protocol import Device
from workbench.device.requests import Answers, Find, Refused, Remove, Run, Write
from workbench.inventory import opencl, probe, vulkan
from workbench.inventory.facts import QUALCOMM, Fact, Facts, gpu_name, merge, one_line, stated
from workbench.job import Job
from workbench.storage import asset

PROBE_SECONDS = 10
_TOOL_SECONDS = 10
_LLAMA_PROGRAMS = ("llama-completion", "llama-cli", "llama-server", "llama-bench")
_TOOLS = ("clinfo", "vulkaninfo", "qnn-platform-validator")


class NoAnswer(Exception):
    """A source ran, or tried to, and gave nothing. The text says why."""


class Prober:
    """Runs the slow programs on one device. Each public method is one source of facts."""

    def __init__(self, device: Device, facts: Facts, job: Job) -> None:
        self._device, self._facts, self._job = device, facts, job
        self._scratch = f"{device.root}/probe"

    def surfaceflinger(self) -> Facts:
        dump = Run(("dumpsys", "SurfaceFlinger"), timeout=5, only_lines_with="GLES:")
        completed = self._device.ask(dump, job=self._job).get(dump)
        return from_surfaceflinger(completed.stdout if completed else "")

    def probe(self) -> Facts:
        if self._facts.abi.value != "arm64-v8a":
            raise NoAnswer("it is built for arm64 only")
        binary = asset(f"probe/probe-{self._facts.os.value}").read_bytes()
        program = f"{self._scratch}/probe"
        push = Write(program, binary, executable=True)
        dsp, cl = (Run((program, question), timeout=PROBE_SECONDS) for question in ("dsp", "opencl"))
        runs = (dsp, cl) if self._facts.soc_vendor.value in (QUALCOMM, None) else (cl,)
        answers = self._device.ask(push, *runs, Remove((self._scratch,)), job=self._job)
        answers[push]  # Raises Refused if the disk is full.
        readings = []
        for run in runs:
            read, unknown = (probe.from_dsp_probe, probe.no_dsp) if run is dsp else (probe.from_opencl_probe, no_opencl)
            try:
                readings.append(read(_stdout(answers, run)))
            except NoAnswer as failure:
                readings.append(unknown(f"the probe: {failure}"))
        return merge(*readings)

    def vkjson(self) -> Facts:
        return vulkan.from_vkjson(self._run("cmd", "gpu", "vkjson"))

    def clinfo(self) -> Facts:
        return opencl.from_clinfo(self._run(self._tool("clinfo")))

    def vulkaninfo(self) -> Facts:
        program = self._tool("vulkaninfo")
        try:
            return vulkan.from_vulkaninfo(self._run(program))
        except NoAnswer:  # The full report also tries the display, which a shell may not have.
            return vulkan.from_vulkaninfo(self._run(program, "--summary"))

    def validator(self) -> Facts:
        program = self._tool("qnn-platform-validator")
        # Left to itself, it saves its results outside our folder.
        argv = (program, "--backend", "dsp", "--coreVersion", "--targetPath", self._scratch)
        run = Run(argv, _TOOL_SECONDS, _own_libraries(program, self._device.root))
        return from_validator(_stdout(self._device.ask(run, Remove((self._scratch,)), job=self._job), run))

    def llama(self) -> Facts:
        program = next((self._programs[name] for name in _LLAMA_PROGRAMS if name in self._programs), None)
        if not program:
            return Facts()
        env = (*_own_libraries(program, self._device.root), ("GGML_OPENCL_KERNEL_CACHE_DIR", "0"))
        # Without -v, newer builds do not say what they found.
        run = Run((program, "-v", "--list-devices"), _TOOL_SECONDS, env)
        completed = self._device.ask(run, job=self._job).get(run)
        return from_llama_log(f"{completed.stderr}\n{completed.stdout}") if completed else Facts()

    @cached_property
    def _programs(self) -> dict[str, str]:
        """The tools on the device's PATH, and those that Workbench has staged."""
        on_path = Run(("sh", "-c", "; ".join(f"command -v {tool}" for tool in _TOOLS)))
        staged = Find(self._device.root, 4, (*_TOOLS, *_LLAMA_PROGRAMS))
        answers = self._device.ask(on_path, staged, job=self._job)
        paths = [entry.path for entry in answers.get(staged) or () if entry.kind == "file" and entry.executable]
        paths += found.stdout.splitlines() if (found := answers.get(on_path)) else []
        return {posixpath.basename(path): path for path in paths}

    def _tool(self, name: str) -> str:
        if name not in self._programs:
            raise NoAnswer("not on the device")
        return self._programs[name]

    def _run(self, *argv: str) -> str:
        run = Run(argv, _TOOL_SECONDS)
        return _stdout(self._device.ask(run, job=self._job), run)


def _stdout(answers: Answers, run: Run) -> str:
    try:
        completed = answers[run]
    except Refused as refused:
        raise NoAnswer(refused.reason) from None
    # A driver that crashes on the way out has still answered.
    if completed.exit_code == 0 or completed.stdout.count("\n") > 1:
        return completed.stdout
    first_line = completed.stderr.strip().partition("\n")[0]
    complaint = one_line(first_line.rpartition(f"{run.argv[0]}: ")[2])[:150]
    if completed.exit_code > 128:
        raise NoAnswer(f"crashed with signal {completed.exit_code - 128}. {complaint}".rstrip(". "))
    raise NoAnswer(complaint or f"failed with exit code {completed.exit_code}")


def _own_libraries(program: str, root: str) -> tuple[tuple[str, str], ...]:
    folder = posixpath.dirname(program)
    if not folder.startswith(f"{root}/"):
        return ()
    folders = (posixpath.normpath(f"{folder}/../lib"), folder)
    return ("LD_LIBRARY_PATH", ":".join(folders)), ("ADSP_LIBRARY_PATH", ";".join(folders))


def from_validator(output: str) -> Facts:
    match = re.search(r"Core Version[^\n]{0,40}Hexagon Architecture V([6-9][0-9])\b", output)
    if not match:
        return Facts(htp_arch=Fact(None, "qnn-platform-validator names no core version"))
    return Facts(htp_arch=Fact(f"v{match[1]}", "qnn-platform-validator"))


def from_surfaceflinger(dump: str) -> Facts:
    source = "SurfaceFlinger"
    match = re.search(r"GLES: [^,\n]{0,100}, (.{1,200}?), (OpenGL ES.*)", dump)
    if not match:
        silent: Fact[str] = Fact(None, f"{source} names no GPU")
        return Facts(gpu=silent, gpu_driver=silent)
    name = gpu_name(match[1])
    return Facts(gpu=stated(name, source, f"{source} names no GPU"), gpu_driver=stated(match[2], source))


def from_llama_log(log: str) -> Facts:
    source = "llama.cpp --list-devices"
    readings = [opencl.from_llama_log(log, source), vulkan.from_llama_log(log, source)]
    # llama.cpp reports v73 when its query fails, and the nearest arch that it supports when that is another.
    arch = re.search(r"Hexagon arch (v[6-9][0-9]) is \w+ supported range", log)
    if not arch and not re.search(r"defaulting to v|forcing arch", log, re.IGNORECASE):
        arch = re.search(r"Hexagon Arch version (v[6-9][0-9])\b", log)
    if arch:
        readings.append(Facts(htp_arch=Fact(arch[1], source)))
    if vtcm := re.search(r"hwinfo: [^\n]{0,80}vtcm ([1-9][0-9]?) MB", log):
        readings.append(Facts(vtcm_mb=Fact(int(vtcm[1]), source)))
    return merge(*readings)


def no_opencl(reason: str) -> Facts:
    return Facts(opencl=Fact(None, reason))


def no_vulkan(reason: str) -> Facts:
    return Facts(vulkan=Fact(None, reason), gpu_driver=Fact(None, reason))


@dataclass(frozen=True)
class FactSource:
    name: str
    ask: Callable[[Prober], Facts]
    wanted: Callable[[Facts], bool]
    unknown: Callable[[str], Facts]
    """The facts that it would have given, as unknown for a reason."""
    once: bool = False
    """Even a failure is kept until the system changes. A tool that was missing may be there next time."""


def _on_android(facts: Facts) -> bool:
    return facts.os.value == "android"


def _lacks_arch(facts: Facts) -> bool:
    return facts.has_htp is None


def _lacks_any(facts: Facts) -> bool:
    return facts.opencl.value is None or facts.vulkan.value is None or _lacks_arch(facts)


def _no_probe(reason: str) -> Facts:
    return merge(probe.no_dsp(reason), no_opencl(reason))


SOURCES = (
    FactSource("SurfaceFlinger", Prober.surfaceflinger, _on_android, lambda why: Facts(gpu=Fact(None, why)), True),
    FactSource("the probe", Prober.probe, lambda facts: True, _no_probe, once=True),
    FactSource("cmd gpu vkjson", Prober.vkjson, _on_android, no_vulkan, once=True),
    FactSource("clinfo", Prober.clinfo, lambda facts: facts.opencl.value is None, no_opencl),
    FactSource("vulkaninfo", Prober.vulkaninfo, lambda facts: facts.vulkan.value is None, no_vulkan),
    FactSource("qnn-platform-validator", Prober.validator, _lacks_arch, lambda why: Facts()),
    FactSource("llama.cpp", Prober.llama, _lacks_any, lambda why: Facts()),
)
"""In the order that they are asked, and trusted."""
