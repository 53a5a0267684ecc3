"""Which chip is this? Properties can be spoofed and platform names are shared, so the clues are weighed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.inventory import socs
from workbench.inventory.facts import QUALCOMM, UNKNOWN, Fact, Facts, one_line, stated
from workbench.inventory.socs import Soc

_PART_NUMBER = re.compile(
    r"(?<![A-Z0-9])(?:(?:SM|SDM|MSM|APQ|SA|SC|SG|SW|SXR|SAR|SSG|QCS|QCM|QRB|CQ|IQ-)\d{3,4}[A-Z]{0,2}"
    r"|X\d[EP]\d{5})(?![A-Z0-9])",
    re.ASCII,
)
_SAYS_QUALCOMM = re.compile(r"qualcomm|snapdragon|adreno|\bqti\b|\bqcom\b", re.IGNORECASE)
_OTHER_PLATFORMS = {
    r"mt\d{4}": "MediaTek",
    r"exynos|universal\d|s5e\d": "Samsung",
    r"gs\d{3}|zuma|laguna": "Google",
    r"rk\d{4}": "Rockchip",
    r"ums\d|sp\d{4}": "Unisoc",
    r"kirin|hi\d{4}": "HiSilicon",
    r"tegra": "NVIDIA",
}


@dataclass(frozen=True)
class Clues:
    """What a device says about its chip."""

    props: Mapping[str, str] = field(default_factory=dict)
    soc_id: Fact[int] = UNKNOWN
    soc0: Mapping[str, str] = field(default_factory=dict)
    """The kernel's family, chip_id and machine."""
    compatible: str = ""
    """The device tree's last and most general entry, as "qcom,qcm6490"."""
    hardware: str = ""
    """The Hardware line of /proc/cpuinfo."""
    x86: Fact[str] = UNKNOWN
    """The maker of an x86 processor."""
    x86_name: Fact[str] = UNKNOWN
    qualcomm_driver: str = ""
    """A path that only a Qualcomm kernel has."""

    def prop(self, name: str) -> str:
        return one_line(self.props.get(name, ""))


def identify(clues: Clues, measured_arch: Fact[str] = UNKNOWN) -> Facts:
    """Name the chip and its maker, and add what the SoC table says of it."""
    vendor = _vendor(clues)
    platform = stated(clues.prop("ro.board.platform"), "ro.board.platform", "the device names no platform")
    if vendor.value not in (QUALCOMM, None):
        return replace(_other_chip(clues, vendor), platform=platform)

    name, candidates = _name(clues)
    facts = _from_table(candidates, name)
    if measured_arch.value and facts.htp_arch.value not in (None, measured_arch.value):
        doubt = f"the DSP is {measured_arch.value}, but {name.value or 'this chip'} has {facts.htp_arch.value}"
        name = replace(name, disagreements=(*name.disagreements, doubt))
        # The row is of some other chip. Its arch stays, to be shown as the disagreement.
        facts = replace(_without_table(f"left out, since {doubt}"), htp_arch=facts.htp_arch)
    return replace(facts, soc=name, soc_vendor=vendor, soc_id=clues.soc_id, platform=platform)


def _vendor(clues: Clues) -> Fact[str]:
    """Name the chip's maker. The kernel outranks the board's properties, and those the ones that apps display."""

    def qualcomm_if(text: str, source: str) -> Fact[str]:
        return Fact(QUALCOMM, source) if _SAYS_QUALCOMM.search(text) else UNKNOWN

    platform, maker = clues.prop("ro.board.platform").lower(), clues.prop("ro.soc.manufacturer")
    other = next((name for pattern, name in _OTHER_PLATFORMS.items() if re.match(pattern, platform)), None)
    tree_maker = clues.compatible.partition(",")[0] if "," in clues.compatible else ""
    family = clues.soc0.get("family", "")
    candidates = (
        Fact(QUALCOMM, clues.qualcomm_driver) if clues.qualcomm_driver else UNKNOWN,
        qualcomm_if(family, "sysfs family"),
        qualcomm_if(tree_maker, "device tree"),
        Fact(other, "ro.board.platform"),
        qualcomm_if(maker, "ro.soc.manufacturer"),
        Fact(maker if maker.lower() not in ("", "unknown") else None, "ro.soc.manufacturer"),
        Fact(tree_maker.title() or None, "device tree"),
        # "jep106:..." is the firmware's own entry, which any Arm chip may have.
        Fact(family if family and not family.startswith("jep106") else None, "sysfs family"),
        Fact(QUALCOMM, "sysfs soc_id") if socs.by_id(clues.soc_id.value or 0) else UNKNOWN,
        qualcomm_if(clues.prop("ro.hardware"), "ro.hardware"),
        qualcomm_if(clues.prop("ro.hardware.egl"), "ro.hardware.egl"),
        qualcomm_if(clues.hardware, "/proc/cpuinfo"),
        next((Fact(QUALCOMM, claim.source) for claim in _claims(clues)), UNKNOWN),
        Fact(QUALCOMM, "ro.board.platform") if _on_platform(platform) else UNKNOWN,
        clues.x86,
    )
    return next((fact for fact in candidates if fact.value), Fact(None, "the device does not name its maker"))


def _other_chip(clues: Clues, vendor: Fact[str]) -> Facts:
    names = [
        stated(clues.prop("ro.soc.model"), "ro.soc.model"),
        Fact(clues.compatible.partition(",")[2].upper() or None, "device tree"),
    ]
    honest = [name for name in names if name.value and not _PART_NUMBER.search(name.value.upper())]
    name = honest[0] if honest else Fact(None, f"a chip by {vendor.value}, which does not give its name")
    spoofed = [f"{claim.source} says {claim.value}, a Qualcomm part" for claim in _claims(clues)]
    reason = f"not a Qualcomm chip ({vendor.value})"
    return replace(
        _without_table(reason),
        soc=replace(name, disagreements=tuple(spoofed)),
        soc_vendor=vendor,
        soc_id=Fact(None, reason),
        marketing_name=clues.x86_name if vendor == clues.x86 else Fact(None, reason),
        npu_count=Fact(0, reason),
    )


def _claims(clues: Clues) -> list[Fact[str]]:
    """List each Qualcomm part number that the device gives, the hardest to spoof first."""
    texts = {
        "sysfs chip_id": clues.soc0.get("chip_id", ""),
        "sysfs machine": clues.soc0.get("machine", ""),
        "ro.vendor.qti.soc_model": clues.prop("ro.vendor.qti.soc_model"),
        "ro.soc.model": clues.prop("ro.soc.model"),
        "ro.hardware.chipname": clues.prop("ro.hardware.chipname"),
        "device tree": clues.compatible,
        "/proc/cpuinfo": clues.hardware,
    }
    matches = {source: _PART_NUMBER.search(text.upper()) for source, text in texts.items()}
    return [Fact(match[0], source) for source, match in matches.items() if match]


def _name(clues: Clues) -> tuple[Fact[str], list[Soc]]:
    """Return the chip's name, and each row of the table that it may be."""
    claims = _claims(clues)
    if rows := socs.by_id(clues.soc_id.value or 0):
        named = [row for row in rows if any(socs.by_name(claim.value or "") == row for claim in claims)]
        rows = named or rows
        others = "".join(f", which {row.name} shares" for row in rows[1:])
        return _checked(rows[0].name, f"soc_id {clues.soc_id.value}{others}", clues), rows
    if claims:
        soc = socs.by_name(claims[0].value or "")
        name = _checked(soc.name if soc else claims[0].value or "", claims[0].source, clues)
        doubt, rivals = _rivals(soc, clues) if soc else ((), [])
        return replace(name, disagreements=(*name.disagreements, *doubt)), [soc, *rivals] if soc else []
    if (model := clues.prop("ro.soc.model")) and model.lower() != "unknown":
        return Fact(model, "ro.soc.model"), []
    return _unnamed(clues)


def _checked(name: str, source: str, clues: Clues) -> Fact[str]:
    """Make a fact of a name, noting each source that names another die."""

    def die(text: str) -> str:
        soc = socs.by_name(text)
        return soc.die if soc else text

    said = {claim.source: claim.value or "" for claim in _claims(clues)}
    said.setdefault("ro.soc.model", clues.prop("ro.soc.model"))
    others = [f"{by} says {text}" for by, text in said.items() if text and die(text) != die(name)]
    return Fact(name, source, tuple(others))


def _rivals(soc: Soc, clues: Clues) -> tuple[tuple[str, ...], list[Soc]]:
    """Return the disagreements, and the other chips, if the board's properties point away from the named one."""
    sku, platform = clues.prop("ro.boot.product.vendor.sku"), clues.prop("ro.board.platform")
    for source, said, expected, rows in (
        ("ro.boot.product.vendor.sku", sku, soc.codename, _of_codename(sku)),
        ("ro.board.platform", platform, soc.platform, _on_platform(platform)),
    ):
        if expected and rows and said not in (soc.codename, soc.platform):
            return (f"{source} is {said}, as on {_names(rows)}",), rows
    if soc.soc_ids and clues.soc_id.value is not None:
        return (f"soc_id {clues.soc_id.value} is not one that the SoC table has for it",), []
    return (), []


def _unnamed(clues: Clues) -> tuple[Fact[str], list[Soc]]:
    if clues.soc_id.value is not None:
        return Fact(None, f"soc_id {clues.soc_id.value} is not in the SoC table"), []
    reason = f"the device does not name its chip ({clues.soc_id.source})"
    sku, platform = clues.prop("ro.boot.product.vendor.sku"), clues.prop("ro.board.platform")
    # A codename that doubles as a platform name may stand for any chip of that family.
    if (rows := _of_codename(sku)) and not _on_platform(sku):
        return Fact(None, f"{reason}; the codename {sku} is that of {_names(rows)}"), rows
    if rows := _on_platform(platform):
        reason += f"; the platform {platform} is used by {_names(rows)}, and perhaps by others"
    return Fact(None, reason), []


def _of_codename(codename: str) -> list[Soc]:
    return [soc for soc in socs.socs() if soc.codename == codename]


def _on_platform(platform: str) -> list[Soc]:
    return [soc for soc in socs.socs() if soc.platform == platform]


def _names(rows: list[Soc]) -> str:
    return ", ".join(dict.fromkeys(row.name for row in rows if row.die == row.name or len(rows) == 1))


def _from_table(rows: list[Soc], name: Fact[str]) -> Facts:
    if not rows:
        return _without_table(f"{name.value} is not in the SoC table" if name.value else "the chip is unknown")

    def agreed(column: str) -> Fact[Any]:
        values = {getattr(row, column) for row in rows}
        if len(values) > 1:
            return Fact(None, f"the chip may be any of {_names(rows)}, which differ")
        if None in values:
            return Fact(None, f"the SoC table has no value for {rows[0].name}")
        if name.value is None:
            return Fact(values.pop(), f"SoC table, inferred from the codename {rows[0].codename}")
        inferred = f", inferred from {rows[0].die}" if column in rows[0].borrowed else ""
        return Fact(values.pop(), f"SoC table{inferred}")

    arch, adreno = agreed("arch"), agreed("adreno")
    return Facts(
        marketing_name=agreed("marketing_name"),
        soc_model=agreed("soc_model"),
        htp_arch=Fact(None, f"{rows[0].name} has no NPU (SoC table)") if arch.value == "none" else arch,
        vtcm_mb=agreed("vtcm_mb"),
        npu_count=agreed("npus"),
        gpu=replace(adreno, value=adreno.value and f"Adreno {adreno.value}"),
    )


def _without_table(reason: str) -> Facts:
    none: Fact[Any] = Fact(None, reason)
    return Facts(marketing_name=none, soc_model=none, htp_arch=none, vtcm_mb=none, npu_count=none)
