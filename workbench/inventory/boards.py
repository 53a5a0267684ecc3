"""Linux boards: where the DSP's files are, whether this user can reach the DSP, and the fix for each fault."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from workbench.device.requests import Answers, Read, ReadEach, Run, Stat
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Fact, Facts, one_line, stated

_DMA_HEAP = Stat("/dev/dma_heap/system")
_CONFIGS = ReadEach(("/usr/share/qcom/conf.d/*.y*ml", "/usr/share/hexagon-dsp/conf.d/*.y*ml"))
"""Upstream's place, and Debian's."""
_SURELY_WHOLE = 3000
_PROCESSORS = ReadEach(("/sys/class/remoteproc/*/name", "/sys/class/remoteproc/*/state"))
_NPU_NODE = re.compile(r"/dev/(fastrpc-cdsp|adsprpc-smd)(-secure)?")

Part = Literal["library", "access rules", "DSP files", "OpenCL"]
_PACKAGES: dict[tuple[str, Part], str] = {
    ("debian", "library"): "libfastrpc1 (backports, contrib)",
    ("debian", "access rules"): "fastrpc-support (backports, contrib)",
    ("debian", "DSP files"): "this board's hexagon-dsp-binaries package (backports, non-free-firmware)",
    ("ubuntu", "library"): "qcom-fastrpc1 (ppa:ubuntu-qcom-iot/qcom-ppa)",
    ("ubuntu", "OpenCL"): "qcom-adreno1 (ppa:ubuntu-qcom-iot/qcom-ppa)",
    ("radxa", "library"): "libcdsprpc1 and fastrpc",
}
_WITHOUT_A_PACKAGE: dict[Part, str] = {
    "library": "FastRPC's library (the fastrpc package of the board's image, or github.com/qualcomm/fastrpc)",
    "access rules": "the udev rules of FastRPC 1.0.6 or later (github.com/qualcomm/fastrpc)",
    "DSP files": "the DSP files that match the board's firmware (github.com/linux-msm/hexagon-dsp-binaries)",
    "OpenCL": "the GPU's OpenCL driver",
}


def questions(nodes: Sequence[str]) -> list[ReadEach | Run | Stat]:
    """Return what `read_board` needs answered, given the board's FastRPC nodes."""
    nodes = _npu_nodes(nodes)
    access = [*map(_may_open, [*nodes, _DMA_HEAP.path]), _group_of(nodes[0])] if nodes else []
    return [_CONFIGS, _PROCESSORS, _DMA_HEAP, *access]


def long_configs(answers: Answers) -> list[Read]:
    """Return a request for the whole of each configuration file that ReadEach may have cut short."""
    return [Read(path) for path, text in (answers.get(_CONFIGS) or {}).items() if len(text) > _SURELY_WHOLE]


def read_board(answers: Answers, nodes: Sequence[str], model: str) -> Facts:
    """Return the facts that only a Linux board has. `model` is its name in the device tree."""
    whole = {read.path: (answers.get(read) or b"").decode(errors="replace") for read in long_configs(answers)}
    configs = (answers.get(_CONFIGS) or {}) | whole
    has_heap = answers.get(_DMA_HEAP) is not None
    facts = Facts(
        dsp_folders=Fact(dsp_folders(configs, model), "FastRPC's conf.d"),
        dsp_state=_dsp_state(answers.get(_PROCESSORS) or {}),
        dma_heap=Fact(has_heap, _DMA_HEAP.path),
    )
    if not (nodes := _npu_nodes(nodes)):
        no_node = "there is no device node for the NPU"
        return replace(facts, denied_nodes=Fact(None, no_node), node_group=Fact(None, no_node))

    def is_denied(path: str) -> bool:
        tested = answers.get(_may_open(path))
        return tested is not None and tested.exit_code == 1

    # FastRPC tries each node in turn, and the secure one is closed to users by design.
    denied = nodes[:1] if all(map(is_denied, nodes)) else []
    if has_heap and is_denied(_DMA_HEAP.path):
        denied.append(_DMA_HEAP.path)
    group = answers.get(_group_of(nodes[0]))
    return replace(
        facts,
        denied_nodes=Fact(tuple(denied), "file permissions"),
        node_group=stated(group.stdout if group else None, nodes[0], f"the group of {nodes[0]} could not be read"),
    )


def dsp_folders(configs: Mapping[str, str], model: str) -> tuple[str, ...]:
    """Return the folders that FastRPC's YAML files give for the board. In each conf.d, the last file wins."""
    # The machine's key, then the first DSP_LIBRARY_PATH on that line or in the block below it.
    entry = re.compile(
        rf"""^( {{1,8}})["']?{re.escape(model)}["']? *:(?:[^\n]*\n(?=\1 | *#| *\r?\n))*?"""
        r"""[^\n#]*?DSP_LIBRARY_PATH["']? *: *["']?([^"'\r\n#}]+)""",
        re.MULTILINE,
    )
    by_base = {}
    for path, text in sorted(configs.items()):
        if model and (found := entry.search(text)):
            base = posixpath.dirname(posixpath.dirname(path))
            by_base[base] = f"{base}/{one_line(found[2])}".split(";")
    return tuple(posixpath.normpath(folder) for folders in by_base.values() for folder in folders if folder[:1] == "/")


def how_to_install(part: Part, facts: Facts) -> str:
    """Return a sentence that says how to get a part on this board's distribution."""
    is_radxa = (facts.model.value or "").startswith("Radxa")
    package = _PACKAGES.get(("radxa" if is_radxa else "", part)) or _PACKAGES.get(
        (facts.distribution.value or "", part)
    )
    return f"On the board, install {package or _WITHOUT_A_PACKAGE[part]}."


def npu_problems(facts: Facts) -> Iterator[Finding]:
    """Yield what keeps this user's programs from the NPU of a Linux board, root cause first."""
    if facts.os.value != "linux" or facts.has_htp is False or facts.fastrpc.value is None:
        return
    nodes, denied = _npu_nodes(facts.fastrpc.value), facts.denied_nodes.value or ()
    if facts.dsp_state.value not in (None, "running", "attached"):
        yield Finding(
            "dsp-boot-failed",
            Severity.ERROR,
            f"The NPU is not running: the kernel says that it is {facts.dsp_state.value}",
            (facts.dsp_state.source,),
            "Start it on the board. If it is off after each boot, add its firmware to the initramfs; "
            "`sudo dmesg | grep remoteproc` names the file.",
            f"echo start | sudo tee {shlex.quote(facts.dsp_state.source)}",
        )
    elif not nodes:
        yield Finding(
            "fastrpc-driver-missing",
            Severity.ERROR,
            "The kernel has no FastRPC device for the NPU (/dev/fastrpc-cdsp)",
            (f"FastRPC nodes: {', '.join(facts.fastrpc.value) or 'none'}",),
            "Load the kernel's fastrpc module on the board, and install the firmware of its compute DSP (cdsp). "
            "Into a container, pass that node and /dev/dma_heap/system.",
            "sudo modprobe fastrpc",
        )
    elif denied:
        yield _denied(denied, facts)
    elif facts.dma_heap.value is False and nodes[0].startswith("/dev/fastrpc"):
        yield Finding(
            "fastrpc-driver-missing",
            Severity.WARNING,
            f"There is no {_DMA_HEAP.path}, from which the NPU's buffers are taken",
            ("FastRPC then tries an older way to allocate them",),
            "Use a kernel with CONFIG_DMABUF_HEAPS_SYSTEM. Into a container, pass that node too.",
        )
    if nodes and facts.dsp_shell.value == ():
        searched = ", ".join([*(facts.dsp_folders.value or ()), "/usr/lib/dsp", "/usr/lib/rfsa"])
        yield Finding(
            "pd-creation-failed",
            Severity.WARNING,
            "The board lacks fastrpc_shell, which starts every program on the NPU",
            (f"searched {searched}",),
            how_to_install("DSP files", facts),
        )


def _denied(paths: Sequence[str], facts: Facts) -> Finding:
    """Report the nodes that this user may not open. The heap alone is a warning, since FastRPC has a fallback."""
    only_heap = paths[0] == _DMA_HEAP.path
    group = facts.node_group.value
    if only_heap or group in (None, "root"):
        fix = f"{how_to_install('access rules', facts)} Join the group fastrpc, and restart the board."
        command = None
    else:
        fix = f"On the board, join the group {group}. Then log in again, and restart Workbench."
        command = f'sudo usermod -aG {shlex.quote(group or "")} "$USER"'
    return Finding(
        "fastrpc-access-denied",
        Severity.WARNING if only_heap else Severity.ERROR,
        f"This user may not open {' or '.join(paths)}, which the NPU needs",
        (f"the NPU's node belongs to the group {group}",) if group else (),
        fix,
        command,
    )


def _npu_nodes(nodes: Sequence[str]) -> list[str]:
    return sorted(filter(_NPU_NODE.fullmatch, nodes))


def _may_open(path: str) -> Run:
    """Ask whether this user may read a node, which is all that FastRPC needs. `test` also sees an ACL."""
    return Run(("test", "-r", path), timeout=2)


def _group_of(path: str) -> Run:
    return Run(("stat", "-c", "%G", path), timeout=2)


def _dsp_state(files: Mapping[str, str]) -> Fact[str]:
    for path, name in files.items():
        if path.endswith("/name") and re.search(r"cdsp0?$", name):
            state = f"{posixpath.dirname(path)}/state"
            return stated(files.get(state), state, f"{state} could not be read")
    return Fact(None, "the kernel lists no processor named cdsp")
