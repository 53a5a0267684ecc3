"""An inventory in words: the rows that the app, the terminal and a bug report all show."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.inventory.facts import BOARD_FACTS, Cluster, Fact, Facts, OpenCl, Vulkan
from workbench.inventory.verdicts import Verdict
from workbench.text import size

if TYPE_CHECKING:
    from workbench.inventory.survey import Inventory


@dataclass(frozen=True)
class Row:
    label: str
    value: str | None
    source: str
    disagreements: tuple[str, ...] = ()


def _yes_no(value: bool | None) -> str:
    return {True: "yes", False: "no", None: "unknown"}[value]


def _listed(values: tuple[str, ...]) -> str:
    return ", ".join(values) or "none"


def _clusters(clusters: tuple[Cluster, ...]) -> str:
    return "\n".join(
        f"{len(cluster.cores)} × {cluster.name or 'core'}"
        + (f" at {cluster.max_mhz / 1000:.2f} GHz" if cluster.max_mhz else "")
        for cluster in clusters
    )


def _lines(*lines: tuple[object, ...]) -> str:
    """Each line's parts, leaving out those that are not known."""
    return "\n".join(filter(None, (", ".join(str(part) for part in line if part) for line in lines)))


def _has(name: str, present: bool | None) -> str | None:
    return {True: name, False: f"no {name}", None: None}[present]


def _vulkan(device: Vulkan) -> str:
    return _lines(
        (device.version, device.device),
        (device.driver, device.driver_version and f"driver {device.driver_version}"),
        (
            _has("16-bit storage", device.storage_16bit),
            _has("fp16", device.fp16),
            device.subgroup_size and f"subgroups of {device.subgroup_size}",
        ),
        (device.max_allocation and f"largest allocation {size(device.max_allocation)}",),
    )


def _opencl(device: OpenCl) -> str:
    return _lines(
        (device.version,),
        (device.device, device.platform and f"on {device.platform}"),
        (
            device.c_version and f"OpenCL C {device.c_version}",
            _has("fp16", device.fp16),
            _has("subgroups", device.subgroups),
            device.extensions and f"{len(device.extensions)} extensions",
        ),
        (device.max_allocation and f"largest allocation {size(device.max_allocation)}",),
    )


_ANDROID_FACTS = ("platform", "api_level", "build_type")
_SECTIONS: dict[str, tuple[tuple[str, str, Callable[[Any], str]], ...]] = {
    "Chip": (
        ("SoC", "soc", str),
        ("Name", "marketing_name", str),
        ("Maker", "soc_vendor", str),
        ("Platform", "platform", str),
        ("Kernel soc_id", "soc_id", str),
        ("QNN soc_model", "soc_model", str),
    ),
    "NPU": (
        ("Hexagon arch", "htp_arch", str),
        ("Memory (VTCM)", "vtcm_mb", "{} MB".format),
        ("NPUs", "npu_count", str),
        ("Unsigned code", "unsigned_pd", _yes_no),
        ("State", "dsp_state", str),
        ("Device nodes", "fastrpc", _listed),
        ("Their group", "node_group", str),
        ("Closed to you", "denied_nodes", _listed),
        ("DMA heap", "dma_heap", _yes_no),
        ("DSP files in", "dsp_folders", _listed),
        ("FastRPC library", "fastrpc_library", _listed),
        ("Hexagon libc++", "hexagon_libcxx", _listed),
        ("Built-in QNN", "vendor_qnn", _listed),
    ),
    "GPU": (
        ("GPU", "gpu", str),
        ("Driver", "gpu_driver", str),
        ("Vulkan", "vulkan", _vulkan),
        ("OpenCL", "opencl", _opencl),
        ("OpenCL library", "opencl_library", _listed),
    ),
    "CPU and memory": (
        ("Cores", "cpu_clusters", _clusters),
        ("Features", "cpu_features", _listed),
        ("Memory", "memory_total", size),
        ("Available", "memory_available", size),
        ("Free storage", "storage_free", size),
    ),
    "System": (
        ("Model", "model", str),
        ("OS", "os", str.title),
        ("Version", "os_version", str),
        ("API level", "api_level", str),
        ("Build type", "build_type", str),
        ("Build", "build", str),
        ("ABI", "abi", str),
        ("SELinux", "selinux", str),
    ),
}


def sections(facts: Facts, every_row: bool = False) -> dict[str, list[Row]]:
    """Return the facts as titled rows. Those of the other operating system are left out, unless `every_row`."""
    irrelevant = () if every_row else _ANDROID_FACTS if facts.os.value == "linux" else BOARD_FACTS

    def row(label: str, fact: Fact[Any], word: Callable[[Any], str]) -> Row:
        return Row(label, None if fact.value is None else word(fact.value), fact.source, fact.disagreements)

    return {
        title: [row(label, getattr(facts, name), word) for label, name, word in entries if name not in irrelevant]
        for title, entries in _SECTIONS.items()
    }


def title(facts: Facts) -> str:
    return facts.model.value or facts.os_version.value or "Unnamed device"


def summary(facts: Facts) -> str:
    """Sum a device up in one line: SM8750 · Snapdragon 8 Elite · v79 · Adreno 830 · 11.8 GB · Android 16."""
    memory, android = facts.memory_total.value, facts.os.value == "android"
    parts = (
        facts.soc.value,
        facts.marketing_name.value,
        facts.htp_arch.value,
        facts.gpu.value,
        memory and size(memory),
        f"Android {facts.os_version.value or ''}".strip() if android else "Linux",
    )
    return " · ".join(part for part in parts if part)


def brief_remarks(verdict: Verdict) -> Iterator[str]:
    """Yield what follows a verdict's reason: what to do, and what else is known to go wrong."""
    if verdict.advice:
        yield verdict.advice
    yield from (f"Also: {issue.summary}." for issue in verdict.issues if issue.summary != verdict.reason)


def remarks(verdict: Verdict) -> Iterator[str]:
    """Like `brief_remarks`, but give each known issue its advice, its source and how sure that is."""
    if verdict.advice:
        yield verdict.advice
    for issue in verdict.issues:
        told = "" if issue.summary == verdict.reason else f"{issue.summary}. {issue.advice} "
        yield f"{told}({issue.confidence.capitalize()}: {issue.source})"


def markdown(inventory: "Inventory", verdicts: Iterable[Verdict]) -> str:
    """Write an inventory for a bug report, with no serial number."""
    facts = inventory.facts
    label = " (simulated device)" if inventory.simulated else ""
    lines = [f"### {markdown_text(title(facts))}{label}", "", markdown_text(summary(facts)), ""]
    lines += _table("Backend", "Verdict", "Why")
    for verdict in verdicts:
        why = "\n".join([verdict.reason, *remarks(verdict)])
        lines.append(_line(verdict.label, f"{verdict.status.symbol} {verdict.status}", why))
    lines += ["", *_table("Fact", "Value", "Source")]
    for rows in sections(facts).values():
        for row in rows:
            source = "\n".join([row.source, *(f"but {other}" for other in row.disagreements)])
            lines.append(_line(row.label, row.value or "unknown", source))
    if (driver := facts.opencl.value) and driver.extensions:
        lines += ["", f"OpenCL extensions: `{' '.join(driver.extensions)}`"]
    return "\n".join(lines) + "\n"


def _table(*headings: str) -> list[str]:
    return [_line(*headings), "|---" * len(headings) + "|"]


def _line(*cells: str) -> str:
    return f"| {' | '.join(map(markdown_text, cells))} |"


def markdown_text(text: str) -> str:
    """Escape text for a Markdown table. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text).replace("\n", "<br>")
