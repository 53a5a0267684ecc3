"""Plans with no device: the rig's profiles as facts and folders in memory."""

import posixpath
import zlib

from tests.rig.profiles import PROFILES
from workbench.device.adb.wording import AdbWording
from workbench.device.requests import Answers, Entry, Find, Read, ReadEach, Reason, Refused
from workbench.doctor.planner import Planner
from workbench.doctor.remedies import with_remedies
from workbench.findings import Severity
from workbench.inventory.facts import Fact, Facts
from workbench.job import Job

ANDROID = {"os": "android", "abi": "arm64-v8a", "abis": ("arm64-v8a", "armeabi-v7a"), "soc_vendor": "Qualcomm"}
ANDROID |= {"memory_total": 12 * 10**9, "memory_available": 6 * 10**9}
ANDROID |= {"opencl_library": ("/vendor/lib64/libOpenCL.so",)}
FACTS = {
    "sa8295": {"soc": "SA8295P", "soc_model": 39, "htp_arch": "v68", "vtcm_mb": 8},
    "sm8750": {"soc": "SM8750", "soc_model": 69, "htp_arch": "v79", "vtcm_mb": 8, "gpu": "Adreno 830"},
    "sm8635": {"soc": "SM8635", "soc_model": 68, "htp_arch": "v73"},
    "xr2": {"soc": "SXR2230P", "soc_model": 53, "htp_arch": "v69"},
    "kona": {"soc": "SM8250", "htp_arch": "v66"},
}


class Folders:
    """Answers only the requests that read, so a plan that tried to change anything would fail."""

    serial = "in-memory"
    wording = AdbWording(serial)
    root = "/data/local/tmp/workbench"

    def __init__(self, files, denied):
        self.files = {path: data if isinstance(data, bytes) else data.encode() for path, data in files.items()}
        self.denied = denied

    def ask(self, *requests, **_):
        return Answers({request: self._answer(request) for request in requests})

    def _answer(self, request):
        match request:
            case ReadEach():
                return {}
            case Find(path) | Read(path) if any(f"{path}/".startswith(f"{each}/") for each in self.denied):
                return Refused(path, Reason.DENIED)
            case Read(path, offset, limit):
                return self.files[path][offset : offset + limit]
            case Find(folder):
                inside = {path: data for path, data in self.files.items() if posixpath.dirname(path) == folder}
                return [Entry(path, "file", len(data), False, str(zlib.crc32(data))) for path, data in inside.items()]
        raise AssertionError(request)


def planner(chip, files=None, denied=(), **facts):
    """A file given as None is taken away."""
    profile = PROFILES[chip]
    present = {path: data for path, data in (profile.files | (files or {})).items() if data is not None}
    known = {name: Fact(value, "the test") for name, value in (ANDROID | FACTS[chip] | facts).items()}
    return Planner(Folders(present, (*profile.denied, *denied)), Facts(**known), Job())


def plan_for(chip, setup, files=None, denied=(), **facts):
    maker = planner(chip, files, denied, **facts)
    return with_remedies(maker.plan(setup), maker)


def faults(plan):
    """The errors by cause, and the warnings as "cause?"."""
    marks = {Severity.ERROR: "", Severity.WARNING: "?"}
    return sorted(finding.cause + marks[finding.severity] for finding in plan.findings if finding.severity in marks)


def finding(plan, cause):
    return next(finding for finding in plan.findings if finding.cause == cause)


def placed(plan):
    """Where each file comes from, by its path in the setup's folder."""
    return {file.destination.removeprefix(f"{plan.folder}/"): file.origin.replace("\\", "/") for file in plan.files}
