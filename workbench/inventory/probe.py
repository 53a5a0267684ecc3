"""Read what the native probe (assets/probe/probe.c) prints."""

from typing import Annotated, Any, Literal

import msgspec

from workbench.inventory import opencl
from workbench.inventory.facts import Fact, Facts, arch_of, one_line

SOURCE = "measured by the probe"

_Count = Annotated[int, msgspec.Meta(ge=0)]
_CL_DEVICE_TYPE_GPU = 4


class _Device(msgspec.Struct):
    name: str = ""
    platform: str = ""
    version: str = ""
    driver: str = ""
    c_version: str = ""
    c_versions: tuple[_Count, ...] = ()
    type: _Count | None = None
    max_allocation: _Count | None = None
    extensions: str = ""


class _Report(msgspec.Struct):
    """One line of the probe's output. A field is None where FastRPC refused the query."""

    probe: Literal[1]
    error: str = ""
    unsigned_pd: _Count | None = None
    vtcm_page: _Count | None = None
    vtcm_count: _Count | None = None
    arch: _Count | None = None
    devices: tuple[_Device, ...] = ()


def _report(output: str) -> _Report:
    # Vendor libraries print to stdout too.
    line = output[output.rfind('{"probe"') :].partition("\n")[0]
    try:
        return msgspec.json.decode(line, type=_Report)
    except (ValueError, RecursionError):
        return _Report(1, error="its output could not be read")


def no_dsp(reason: str) -> Facts:
    return Facts(htp_arch=Fact(None, reason), vtcm_mb=Fact(None, reason), unsigned_pd=Fact(None, reason))


def from_dsp_probe(output: str) -> Facts:
    report = _report(output)
    arch = arch_of(report.arch or 0)
    # A driver that cannot reach the DSP answers with zeros, which are not measurements.
    if not arch:
        return no_dsp(f"the probe: {one_line(report.error) or 'FastRPC did not describe the DSP'}")
    # The unit is not documented, so only a total that makes sense in bytes is taken.
    megabytes, rest = divmod((report.vtcm_page or 0) * (report.vtcm_count or 0), 1 << 20)
    unanswered: Fact[Any] = Fact(None, "FastRPC did not tell the probe")
    return Facts(
        htp_arch=Fact(arch, SOURCE),
        vtcm_mb=Fact(megabytes, SOURCE) if 0 < megabytes <= 64 and not rest else unanswered,
        unsigned_pd=unanswered if report.unsigned_pd is None else Fact(report.unsigned_pd != 0, SOURCE),
    )


def from_opencl_probe(output: str) -> Facts:
    report = _report(output)
    if not report.devices:
        return Facts(opencl=Fact(None, f"the probe: {one_line(report.error) or 'OpenCL lists no device'}"))
    devices = [
        opencl.described(
            name=device.name,
            platform=device.platform,
            version=device.version,
            driver=device.driver,
            c_version=device.c_version,
            c_versions=device.c_versions,
            is_gpu=None if device.type is None else bool(device.type & _CL_DEVICE_TYPE_GPU),
            max_allocation=device.max_allocation,
            extensions=device.extensions,
        )
        for device in report.devices
    ]
    return opencl.facts_of(devices, SOURCE)
