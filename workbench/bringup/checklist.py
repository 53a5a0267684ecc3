"""Sorts a plan's findings into the nine steps from a cable to first tokens. It only reads the device."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench import storage
from workbench.artifacts.kinds import ModelFolder
from workbench.bringup import progress, routes, wording
from workbench.bringup.partial import EMPTY, QnnPlanner
from workbench.bringup.steps import Action, Checklist, Field, Pick, State, Step
from workbench.choosing.offer import Offer, propose
from workbench.command_line import device_flags, on_windows
from workbench.device.protocol import Device
from workbench.doctor.check import check
from workbench.doctor.planner import Planner, with_setups_arch
from workbench.doctor.remedies import with_remedies
from workbench.downloads.sites import NotDownloaded
from workbench.errors import BadInput, WorkbenchError
from workbench.findings import Finding, Remedy, Severity, has_error
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import Status
from workbench.job import Job
from workbench.planning.dsp_needs import LIBCXX
from workbench.planning.inputs import PlanInputs, obstacle
from workbench.planning.plan import Dependency, Plan
from workbench.planning.qnn_set import BACKEND
from workbench.runtimes.runtime import Instructions, Route
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import NotStaged, pending
from workbench.text import counted, size

_PICKS: dict[str, Field] = {"sdk": "libs", "libcxx": "libs", "build": "runtime", "model": "model"}
_POSIX_ONLY = re.compile(r"\$|&&|^export ", re.MULTILINE)


def without_device(problem: WorkbenchError, setup: Setup) -> Checklist:
    steps = _Steps(Facts(), None, uses_qnn=True)
    details = (problem.remedy,) if problem.remedy else ()
    steps.add("device", State.FAILED, problem.title, details=details, command="workbench devices")
    for key in list(wording.words())[1:]:
        steps.waits(key, "device")
    return Checklist(setup, tuple(steps.values()))


def assess(device: Device, setup: Setup, saved: Mapping[str, Setup], job: Job) -> Checklist:
    """Check as much of a setup as there is, on the route that it belongs to."""
    planner = QnnPlanner.for_device(device, job)
    offered, chosen = routes.routes_for(with_setups_arch(planner.facts, setup)), progress.recall(device.serial).route
    route = routes.current(offered, setup, readable_inputs(planner, setup), chosen)
    plan, refused = _plan_so_far(device, planner, setup, route, job)
    if route.uses_qnn and not plan.uses_qnn and setup.backend is Backend.AUTO:
        # A run may settle for the CPU. This route is for the NPU.
        return assess(device, replace(setup, backend=route.backend), saved, job)
    steps = _Steps(plan.facts, route, plan.uses_qnn)
    for finding in plan.findings:
        key = wording.step_of(finding, plan)
        # Leaving the NPU is no answer to a library that it lacks.
        gives_up = key in ("sdk", "libcxx") and finding.remedy and finding.remedy.setup.backend != setup.backend
        steps.findings[key].append(replace(finding, remedy=None) if gives_up else finding)
    for key, finding in refused.items():
        steps.findings[key] = [finding]

    download = None if refused else _download(device, setup, plan, route, job)
    steps.add("device", State.DONE, plan.facts.model.value or device.serial)
    _chip(steps, plan, route)
    _sdk(steps, plan)
    _libcxx(steps, plan)
    _build(steps, plan, route, download)
    _model(steps, plan, route, download)
    if device.simulated and not download:
        _point_to_stand_ins(steps)
    _staged(steps, plan, device)
    passed = progress.tests_passed(device, plan) if steps["staged"].state is State.DONE else {}
    _libraries(steps, passed)
    _tokens(steps, passed, setup.label if saved.get(setup.label) == setup.without_secrets() else None)
    undecided = setup == EMPTY and not chosen
    aimed = tuple(_aimed_at(device, step) for step in steps.values())
    return Checklist(setup, aimed, device.simulated, tuple(offered), route, undecided)


def readable_inputs(planner: Planner, setup: Setup) -> PlanInputs | None:
    """Read the setup's files, leaving out its libraries if one cannot be read. None if the rest cannot be either."""
    for attempt in (setup, replace(setup, libs=())):
        with suppress(BadInput):
            return planner.gather(attempt)
    return None


def with_findings(step: Step, findings: Sequence[Finding]) -> Step:
    """Add findings to a step. The worst sets the step's state and summary, and the first remedy becomes its action."""
    faults = [finding for finding in findings if finding.severity is not Severity.NOTE]
    command = next((finding.command for finding in findings if finding.command), step.command)
    step = replace(step, findings=tuple(findings), command=command)
    if not faults:
        unchecked = [note.title for note in findings if note.unchecked]
        is_doubtful = unchecked and step.state is State.DONE
        return replace(step, state=State.UNCHECKED, summary=unchecked[0]) if is_doubtful else step
    if remedy := next((fault.remedy for fault in faults if fault.remedy), None):
        step = replace(step, action=Action("change", remedy.label, remedy.setup))
    if has_error(faults):
        step = replace(step, state=State.FAILED)
    elif step.state is not State.TO_DO:
        step = replace(step, state=State.WARNING)
    return replace(step, summary=faults[0].title)


def _plan_so_far(
    device: Device, planner: QnnPlanner, setup: Setup, route: Route, job: Job
) -> tuple[Plan, dict[str, Finding]]:
    """Plan what there is. Also returns a finding, by its step, for each part that could not be used at all."""
    refused = {}
    if setup.runtime or (route.runtime.comes_with_sdk and setup.model):
        try:
            return check(device, setup, job), {}
        except NotDownloaded:
            pass
        except BadInput as error:
            key, cause = ("build", "no-runtime") if setup.runtime else ("model", "model-file-invalid")
            refused = {key: Finding(cause, Severity.ERROR, error.title, fix=error.remedy)}
    if not route.uses_qnn:
        return Plan(
            setup=setup, facts=with_setups_arch(planner.facts, setup), backend=route.backend, folder=""
        ), refused
    try:
        return with_remedies(planner.plan(setup), planner), refused
    except BadInput as error:
        bare = replace(setup, libs=())
        there = replace(setup, libs=tuple(place for place in setup.libs if place.exists()))
        remedy = Remedy("Leave that folder out", bare if there == setup else there)
        finding = Finding("libs-unreadable", Severity.ERROR, error.title, fix=error.remedy, remedy=remedy)
        return planner.plan(bare), {"sdk": finding}


def _download(device: Device, setup: Setup, plan: Plan, route: Route, job: Job) -> Offer | None:
    """What Workbench can download of what the setup lacks."""
    if (plan.runtime and setup.model) or not route.runtime.publisher():
        return None
    try:
        return propose(device, setup, job)
    except (BadInput, NotStaged):
        return None


def _aimed_at(device: Device, step: Step) -> Step:
    """Add the device's flags to each `workbench` command of a step."""
    flags = device_flags(device.serial, device.simulated)

    def aimed(commands: str | None) -> str | None:
        return commands and re.sub(r"^workbench .*", lambda line: f"{line[0]} {flags}", commands, flags=re.MULTILINE)

    findings = tuple(replace(finding, command=aimed(finding.command)) for finding in step.findings)
    return replace(step, command=aimed(step.command), findings=findings)


class _Steps(dict[str, Step]):
    """The steps so far, and the findings that are to go to each."""

    def __init__(self, facts: Facts, route: Route | None, uses_qnn: bool) -> None:
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        self._facts, self._uses_qnn = facts, uses_qnn
        self._runtime = route.runtime.name if route else ""

    def add(self, key: str, state: State, summary: str, details: Sequence[str] = (), **rest: Any) -> None:
        words, facts = wording.words()[key], self._facts
        explanation = words.explanation if self._uses_qnn else words.without_qnn or words.explanation
        step = Step(key=key, title=words.title, state=state, summary=summary, explanation="", **rest)
        step = with_findings(step, self.findings[key])
        is_open = step.state not in (State.WAITING, State.NOT_NEEDED)
        if step.state in (State.TO_DO, State.FAILED) and words.get:
            details = [*details, words.get]
            commands = words.commands_on_windows if on_windows() else words.commands
            step = replace(step, command=step.command or "\n".join(commands) or None)
        if on_windows() and _POSIX_ONLY.search(step.command or ""):
            details = [*details, "These commands are for a Linux shell. On Windows, run them in WSL."]
        details = [*details, *wording.known_issues(key, facts)] if is_open and self._uses_qnn else details
        if is_open and self._uses_qnn and step.state is not State.DONE:
            details = [*details, *wording.particulars(key, facts, self._runtime)]
        self[key] = replace(
            step,
            explanation=wording.filled(explanation, facts),
            details=tuple(details),
            pick=Pick(_PICKS[key], words.pick) if is_open and key in _PICKS else None,
        )

    def waits(self, key: str, *earlier: str) -> bool:
        """Add the step as waiting if one of the earlier ones has not passed, and say whether it was."""
        if not (held := next((self[each] for each in earlier if not self[each].state.passed), None)):
            return False
        # What only follows from the earlier fault would mislead.
        self.findings.pop(key, None)
        self.add(key, State.WAITING, f"Waits for step {self.number(held.key)}, {held.title}")
        return True

    def number(self, key: str) -> int:
        """A step's number among those that are shown."""
        return Checklist(EMPTY, tuple(self.values())).shown.index(self[key]) + 1


def _named(plan: Plan, name: str) -> Dependency | None:
    return next((node for root in plan.tree for node in root.walk() if node.name == name), None)


def _origins(*nodes: Dependency | None) -> list[str]:
    return [f"In use: {node.origin}" for node in nodes if node and node.origin and not node.problem]


def _chip(steps: _Steps, plan: Plan, route: Route) -> None:
    facts, verdict, found = plan.facts, route.verdict, steps.findings["chip"]
    state = State.DONE
    details = [f"The arch is from: {facts.htp_arch.source}"] if facts.htp_arch.value else []
    number = f"soc_model {facts.soc_model.value}" if facts.soc_model.value else None
    summary = " · ".join(filter(None, (facts.soc.value, facts.htp_arch.value, number))) or "Not identified"
    if facts.has_htp is False:
        state, summary = State.NOT_NEEDED, "No NPU, so the CPU or GPU will run it"
    elif facts.has_htp is None:
        state = State.UNCHECKED
    if nodes := facts.fastrpc.value:
        details.append(f"FastRPC: {', '.join(nodes)}")
    if plan.backend is Backend.NPU and not found:
        if verdict.cause == "stub-load-failed":
            found.append(Finding(verdict.cause, Severity.WARNING, verdict.reason, fix=verdict.advice))
        elif not plan.runtime and verdict.status is Status.UNKNOWN:
            state, summary, details = State.TO_DO, verdict.reason, [*details, verdict.advice]
        elif not plan.runtime:
            found += obstacle(verdict)
    unasked = facts.unsigned_pd.value is None and facts.has_htp is not False
    action = (
        Action("probe", "Ask the NPU itself, with a small program") if unasked and plan.backend is Backend.NPU else None
    )
    steps.add("chip", state, summary, details, action=action)


def _sdk(steps: _Steps, plan: Plan) -> None:
    backend = _named(plan, BACKEND)
    skel = next((root for root in plan.tree if root.side == "DSP"), None)
    has_a_lead = plan.runtime or plan.setup.libs or any(finding.remedy for finding in steps.findings["sdk"])
    if not plan.uses_qnn:
        steps.add("sdk", State.NOT_NEEDED, "Not needed")
    elif not skel and not steps.findings["sdk"]:
        steps.add("sdk", State.WAITING, f"Waits for step 2, {steps['chip'].title}")
    elif backend and skel and (has_a_lead or _origins(backend)):
        steps.add("sdk", State.DONE, f"QNN {backend.detail} for {plan.facts.htp_arch.value}", _origins(backend, skel))
    else:
        # Nothing was tried yet, so nothing has failed.
        if not has_a_lead:
            steps.findings.pop("sdk")
        steps.add("sdk", State.TO_DO, "None found yet")


def _libcxx(steps: _Steps, plan: Plan) -> None:
    nodes = [node for name in LIBCXX if (node := _named(plan, name)) and node.side == "DSP"]
    if not nodes and plan.uses_qnn and steps.waits("libcxx", "sdk"):
        return
    if not nodes:
        steps.add("libcxx", State.NOT_NEEDED, "Not needed")
    elif any(node.problem for node in nodes):
        steps.add("libcxx", State.UNCHECKED, "Could not be checked")
    else:
        whose = "on the device" if nodes[0].on_device else "on this computer"
        steps.add("libcxx", State.DONE, f"{nodes[0].detail}, {whose}", _origins(*nodes))


def _build(steps: _Steps, plan: Plan, route: Route, download: Offer | None) -> None:
    if route.runtime.comes_with_sdk and not plan.setup.runtime:
        steps.add("build", State.NOT_NEEDED, f"{route.runtime} comes with the SDK")
    elif plan.runtime:
        why = [f"Why {plan.backend}: {plan.why}"] if plan.setup.backend is Backend.AUTO else []
        steps.add("build", State.DONE, f"{plan.runtime}, {plan.backend}", [f"In use: {plan.setup.runtime}", *why])
    else:
        _to_get(steps, "build", plan, route.get_runtime, download)


def _model(steps: _Steps, plan: Plan, route: Route, download: Offer | None) -> None:
    setup, model = plan.setup, plan.artifact
    if plan.uses_qnn and not plan.facts.has_htp and not steps["chip"].state.passed:
        steps.waits("model", "chip")
    elif not setup.model:
        steps.findings.pop("model", None)
        _to_get(steps, "model", plan, route.get_model, download)
    elif plan.runtime:
        archs = {each.hexagon_arch for each in model.contexts} if isinstance(model, ModelFolder) else set()
        made_for = [f"for {arch}" for arch in archs if arch]
        summary = ", ".join([setup.model_name, *made_for, size(plan.model_bytes)])
        steps.add("model", State.DONE, summary, [f"In use: {setup.model}"])
    elif steps.findings["model"] or not steps.waits("model", "build", "sdk"):
        _to_get(steps, "model", plan, route.get_model, download)


def _to_get(steps: _Steps, key: str, plan: Plan, instructions: Instructions | None, download: Offer | None) -> None:
    """Add a step whose part is missing, with the download that brings it, or else the way to get it."""
    if download:
        details = [f"{item.role}: {item.title} ({item.terms}), from {item.source}" for item in download.items]
        label = download.request if download.downloads else "Use what is downloaded already"
        steps.add(key, State.TO_DO, "None chosen yet", details, action=Action("download", label, download.setup))
        return
    commands = list(instructions.commands) if instructions else []
    backend = _named(plan, BACKEND)
    sdk, in_sdk, _ = Path(backend.origin).as_posix().rpartition("/lib/") if backend else ("", "", "")
    if instructions and "QNN_SDK_ROOT" in instructions.text and in_sdk and Path(sdk).is_dir():
        commands.insert(0, f"export QNN_SDK_ROOT={shlex.quote(sdk)}")
    details = [instructions.text] if instructions else []
    steps.add(key, State.TO_DO, "None chosen yet", details, command="\n".join(commands) or None)


def _point_to_stand_ins(steps: _Steps) -> None:
    """Tell a simulated device's user that they need not get, build or convert anything."""
    kit = storage.cache_folder() / "practice" / "kit"
    for key in _PICKS:
        if steps[key].state is State.TO_DO and not steps[key].action:
            note = f"A simulated device takes a stand-in from {kit}. A real one needs what follows."
            steps[key] = replace(steps[key], details=(note, *steps[key].details))


def _staged(steps: _Steps, plan: Plan, device: Device) -> None:
    if steps.waits("staged", *steps):
        return
    left = pending(device, plan)
    if left.files or left.stale:
        summary = f"{counted(len(left.files), 'file')} to stage" if left.files else "Old files to remove"
        label = f"Stage the setup ({size(left.send_bytes)} to send)" if left.send_bytes else "Stage the setup"
        steps.add("staged", State.TO_DO, summary, [f"Its folder: {plan.folder}"], action=Action("stage", label))
    else:
        steps.add("staged", State.DONE, f"{counted(len(plan.files), 'file')} in place", [f"Its folder: {plan.folder}"])


def _libraries(steps: _Steps, passed: Mapping[str, str]) -> None:
    if steps.waits("libraries", "staged"):
        return
    if "libraries" in passed:
        doubt = passed["libraries"]
        steps.add(
            "libraries",
            State.UNCHECKED if doubt else State.DONE,
            doubt or "They load",
            action=Action("load", "Test them again"),
        )
    else:
        steps.add("libraries", State.TO_DO, "Not tested yet", action=Action("load", "Load the libraries"))


def _tokens(steps: _Steps, passed: Mapping[str, str], saved_as: str | None) -> None:
    if steps.waits("tokens", "libraries"):
        return
    if "tokens" in passed and saved_as:
        action, command = Action("generate", "Ask again"), f'workbench run {saved_as} -p "Hello"'
        steps.add("tokens", State.DONE, f"Saved as {saved_as}", [passed["tokens"]], action=action, command=command)
    else:
        steps.add("tokens", State.TO_DO, "Not asked yet", action=Action("generate", "Ask the model, and save"))
