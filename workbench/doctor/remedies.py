"""Fixes for one key. Each is a changed setup, offered only once its own plan shows the fault gone."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from workbench.doctor.planner import Planner
from workbench.errors import BadInput
from workbench.findings import Finding, Remedy, Severity, faults
from workbench.planning.loadcheck.loaders import SEARCH_PATHS
from workbench.planning.plan import Plan
from workbench.planning.qnn_set import BACKEND
from workbench.setups.setup import Backend, Setup

MOST_NEIGHBOURS = 12
_SDK_NAME = re.compile(r"hexagon|qairt|qnn", re.I)
_BUILD_NAME = re.compile(r"build|pkg", re.I)

Candidates = Callable[[Plan], Iterable[Remedy]]


def with_remedies(plan: Plan, planner: Planner) -> Plan:
    """Give each error and warning the fix that leaves the fewest faults, if any candidate cures it."""
    return replace(plan, findings=tuple(_with_remedy(finding, plan, planner) for finding in plan.findings))


def _with_remedy(finding: Finding, plan: Plan, planner: Planner) -> Finding:
    if finding.severity is Severity.NOTE:
        return finding
    for candidates in _changes_for(finding.cause, plan):
        cures: list[tuple[int, Remedy]] = []
        for remedy in candidates(plan):
            with suppress(BadInput):
                tried = planner.plan(remedy.setup)
                if _cures(finding, plan, tried, candidates):
                    cures.append((len(faults(tried.findings)), remedy))
        if cures:
            _, fewest_faults = min(cures, key=lambda cure: cure[0])
            return replace(finding, remedy=fewest_faults)
    return finding


def _changes_for(cause: str, plan: Plan) -> tuple[Candidates, ...]:
    if plan.runtime and cause == plan.runtime.build_cause:
        return (_other_builds,)
    if plan.runtime and cause == plan.runtime.config_cause:
        return (_simpler_settings, _other_backends)
    return _CANDIDATES.get(cause, ())


def _cures(finding: Finding, plan: Plan, tried: Plan, change: Candidates) -> bool:
    """Whether the changed setup's plan is free of the fault, and is otherwise no worse."""
    before, after = ({fault.cause for fault in faults(each.findings)} for each in (plan, tried))
    # Finding an SDK or an arch brings the next fault to light. Other changes must add none.
    is_better = after <= before or change in (_more_libraries, _own_arch)
    # An SDK for another system has the skel, but a backend that cannot load.
    lacks_backend = any(node.name == BACKEND and node.problem is Severity.ERROR for node in tried.tree)
    if change is _more_libraries and lacks_backend and finding.cause != "dsp-dependency-missing":
        return False
    keeps_backend = tried.backend is plan.backend or change is _other_backends
    return finding.cause not in after and is_better and keeps_backend and tried.runtime == plan.runtime


def _own_search_paths(plan: Plan) -> Iterator[Remedy]:
    setup = plan.setup
    if names := [name for name in setup.env if name in SEARCH_PATHS]:
        env = {name: value for name, value in setup.env.items() if name not in names}
        yield Remedy(f"Let Workbench set {' and '.join(names)}", replace(setup, env=env))


def _more_libraries(plan: Plan) -> Iterator[Remedy]:
    setup = plan.setup
    places = [*setup.libs, *setup.host_paths]
    around = [parent for place in places for parent in place.parents[:2]]
    for folder in _neighbours(around, lambda path: bool(_SDK_NAME.search(path.name)) and path not in places):
        yield Remedy(f"Take libraries from {folder} too", replace(setup, libs=(*setup.libs, folder)))


def _other_builds(plan: Plan) -> Iterator[Remedy]:
    runtime = plan.setup.runtime
    if not isinstance(runtime, Path):
        return
    build = runtime.parent if runtime.name in ("out", "bin") else runtime
    stem = re.split(r"\W", plan.runtime_name.lower())[0]

    def is_another_build(path: Path) -> bool:
        return path != build and bool(stem in path.name.lower() or _BUILD_NAME.search(path.name))

    for folder in _neighbours([build.parent], is_another_build):
        yield Remedy(f"Use the build in {folder}", replace(plan.setup, runtime=folder))


def _other_models(plan: Plan) -> Iterator[Remedy]:
    model = plan.setup.model
    if not isinstance(model, Path):
        return
    for folder in _neighbours([model.parent], lambda path: any(path.glob("*.json")) and path != model):
        yield Remedy(f"Use the model {folder.name}", replace(plan.setup, model=folder))


def _own_arch(plan: Plan) -> Iterator[Remedy]:
    if plan.setup.htp_arch:
        yield Remedy("Go by the device's own arch", replace(plan.setup, htp_arch=None))


def _other_backends(plan: Plan) -> Iterator[Remedy]:
    for backend, label in ((Backend.AUTO, "Let Workbench choose the backend"), (Backend.CPU, "Run on the CPU")):
        if backend is not plan.setup.backend:
            yield Remedy(label, replace(plan.setup, backend=backend))


def _simpler_settings(plan: Plan) -> Iterator[Remedy]:
    changes: list[tuple[str, Setup]] = [
        ("Use the usual context length", replace(plan.setup, context=None)),
        ("Leave the draft model out", replace(plan.setup, draft_model=None)),
    ]
    return (Remedy(label, setup) for label, setup in changes if setup != plan.setup)


def _neighbours(parents: Iterable[Path], wanted: Callable[[Path], bool]) -> list[Path]:
    found: list[Path] = []
    for parent in dict.fromkeys(parents):
        with suppress(OSError):
            if parent.is_absolute():
                found += islice((p for p in sorted(parent.iterdir()) if p.is_dir() and wanted(p)), MOST_NEIGHBOURS)
    return found[:MOST_NEIGHBOURS]


_CANDIDATES: dict[str, tuple[Candidates, ...]] = {
    "dsp-dependency-missing": (_own_search_paths, _more_libraries),
    "skel-not-found": (_own_search_paths, _own_arch, _more_libraries, _other_backends),
    "skel-load-failed": (_own_search_paths,),
    "stub-skel-mismatch": (_own_search_paths, _more_libraries),
    "host-library-missing": (_own_search_paths, _more_libraries),
    "stub-load-failed": (_own_search_paths, _more_libraries),
    "library-damaged": (_more_libraries,),
    "illegal-instruction": (_other_builds,),
    "fastrpc-access-denied": (_other_backends,),
    "fastrpc-driver-missing": (_other_backends,),
    "dsp-boot-failed": (_other_backends,),
    "wrong-abi": (_own_search_paths, _other_builds, _more_libraries),
    "context-binary-incompatible": (_more_libraries, _other_models),
    "vtcm-too-large": (_other_models,),
    "out-of-memory": (_simpler_settings,),
    "runtime-arguments": (_simpler_settings,),
    "htp-arch-overridden": (_own_arch,),
    "soc-unsupported": (_own_arch, _other_backends),
    "cpu-fallback": (_other_backends,),
    "opencl-not-found": (_own_search_paths, _more_libraries, _other_backends, _other_builds),
    "opencl-unsupported-device": (_other_backends,),
    "opencl-missing-subgroups": (_other_backends,),
    "vulkan-driver-fault": (_other_backends,),
}
"""What to try for each cause, the least change first."""
