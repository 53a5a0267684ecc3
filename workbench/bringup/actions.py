"""Where a bring-up starts, and what its one-key actions do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.bench.recorded import generate_and_record
from workbench.bringup import progress, routes
from workbench.bringup.checklist import assess, readable_inputs, with_findings
from workbench.bringup.partial import EMPTY, QnnPlanner
from workbench.bringup.steps import Action, Checklist, State, Step
from workbench.choosing.offer import fetch
from workbench.device.protocol import Device
from workbench.doctor.check import check
from workbench.doctor.planner import with_setups_arch
from workbench.downloads.sites import Sites
from workbench.findings import Finding, Severity, has_error
from workbench.inventory.survey import probe_facts
from workbench.job import Job
from workbench.running.generate import KNOWN_QUESTION
from workbench.running.library_test import load_libraries
from workbench.running.stage import stage
from workbench.runtimes.events import Listener, Outcome, ignore
from workbench.setups.saved import SavedSetups
from workbench.setups.setup import Setup

_FIRST_TOKENS = 32


def fresh_setup(device: Device, saved: Mapping[str, Setup]) -> Setup:
    """Return an empty setup, or on a simulated device, what a newcomer might bring."""
    name = f"{device.serial.removeprefix('simulated-')}-first-try"
    return replace(saved[name], name=None) if device.simulated and name in saved else EMPTY


def resumed_setup(device: Device, saved: Mapping[str, Setup], usual: Setup | None = None) -> Setup:
    """Return the setup of this device's last bring-up. Failing that, a fresh start or the usual setup."""
    fresh = fresh_setup(device, saved)
    return progress.recall(device.serial).setup or (usual if fresh == EMPTY and usual else fresh)


def continued(device: Device, fields: Mapping[str, Any]) -> Setup:
    """Add these of Setup's fields to the last bring-up's setup. Only the libraries outlast a change of runtime."""
    last = progress.recall(device.serial).setup or EMPTY
    if "name" in fields:
        last = EMPTY
    elif last.runtime and fields.get("runtime", last.runtime) != last.runtime:
        last = replace(EMPTY, libs=last.libs)
    given = {name: value for name, value in fields.items() if value not in ((), {})}
    given["libs"] = tuple(dict.fromkeys((*given.get("libs", ()), *filter(Path.exists, last.libs))))
    return replace(last, **given)


def change(device: Device, setup: Setup, saved: SavedSetups, job: Job) -> Checklist:
    """Go on with another setup, and come back to it next time."""
    last = progress.recall(device.serial).setup
    if last and last.model != setup.model and setup.name == saved.free_name(last.model_name):
        setup = replace(setup, name=None)  # It was named after the last model, and never saved.
    progress.keep_setup(device.serial, setup)
    return assess(device, setup, saved.all(), job)


def choose_route(device: Device, setup: Setup, typed: str, saved: SavedSetups, job: Job) -> Checklist:
    """Go on by another route. The setup keeps its SDKs, and its runtime and model if they are that route's."""
    planner = QnnPlanner.for_device(device, job)
    route = routes.named(routes.routes_for(with_setups_arch(planner.facts, setup)), typed)
    if routes.runtime_of(setup, readable_inputs(planner, setup)) is not route.runtime:
        setup = Setup(libs=setup.libs, htp_arch=setup.htp_arch)
    if setup.backend is not route.backend:
        setup = replace(setup, name=None, backend=route.backend)
    progress.keep_route(device.serial, routes.key_of(route))
    return change(device, setup, saved, job)


def download(device: Device, offered: Setup, sites: Sites, saved: SavedSetups, job: Job) -> Checklist:
    """Get what a step's download offers, once the user has agreed to it."""
    return change(device, fetch(device, offered, sites, job), saved, job)


def start_over(device: Device, saved: SavedSetups, job: Job, setup: Setup | None = None) -> Checklist:
    """Forget the route and the setup of the last bring-up."""
    progress.keep_route(device.serial, None)
    return change(device, setup or fresh_setup(device, saved.all()), saved, job)


def carry_out(
    device: Device, setup: Setup, step: Step, saved: SavedSetups, job: Job, listener: Listener = ignore
) -> Checklist:
    """Do the step's action, and check again. What went wrong with it is among that step's findings."""
    assert step.action
    findings: Sequence[Finding] = ()
    match step.action.kind:
        case "change":
            setup = step.action.setup or setup
        case "probe":
            probe_facts(device, job)
        case "stage":
            # A setup's folder on the device follows its name, so it is staged under the name that it will have.
            setup = _under_a_free_name(setup, saved)
            ready = stage(device, setup, job)
            findings = () if ready.staged else ready.findings
        case "load":
            findings = load_libraries(device, setup, job, listener)
            passed = {} if has_error(findings) else {"libraries": findings[0].title if findings else ""}
            progress.keep_tests(device, check(device, setup, job), passed)
        case "generate":
            setup, findings = _first_tokens(device, setup, saved, job, listener)
    checklist = change(device, setup, saved, job)
    known = checklist.findings
    news = [finding for finding in findings if finding not in known]
    steps = (with_findings(each, news) if news and each.key == step.key else each for each in checklist.steps)
    return replace(checklist, steps=tuple(steps))


def carry_out_all(
    device: Device, checklist: Checklist, saved: SavedSetups, job: Job, announce: Callable[[str], object]
) -> Checklist:
    """Do each action on offer, once, until none is left. A download is not among them: that needs consent."""
    tried: list[Action] = []
    while open_steps := [
        (step, step.action)
        for step in checklist.steps
        if step.action and step.action not in tried and step.action.kind != "download"
        if step.state in (State.FAILED, State.WARNING, State.TO_DO)
    ]:
        step, action = open_steps[0]
        announce(action.label)
        tried.append(action)
        checklist = carry_out(device, checklist.setup, step, saved, job)
    return checklist


def _first_tokens(
    device: Device, setup: Setup, saved: SavedSetups, job: Job, listener: Listener
) -> tuple[Setup, list[Finding]]:
    named = _under_a_free_name(setup, saved)
    outcome = generate_and_record(device, replace(named, max_tokens=_FIRST_TOKENS), KNOWN_QUESTION, job, listener)
    foreseen = {(finding.cause, finding.title) for finding in outcome.plan.findings if not has_error([finding])}
    findings = [
        _without_token_limit(named, each) for each in outcome.findings if (each.cause, each.title) not in foreseen
    ]
    worked = all(finding.severity is Severity.NOTE for finding in findings)
    # Only an answer proves that the libraries load. Without one, the library test's result stands.
    doubt = "" if outcome.ok else progress.recall(device.serial).passed.get("libraries", "")
    passed = {"libraries": doubt} | ({"tokens": _described(outcome)} if worked else {})
    progress.keep_tests(device, outcome.plan, passed)
    if worked and saved.all().get(named.label) != named.without_secrets():
        saved.save(named)
    return named, findings


def _under_a_free_name(setup: Setup, saved: SavedSetups) -> Setup:
    """Name a setup so that it neither replaces a saved one nor is saved twice."""
    stored = setup.without_secrets()
    same = (each for each in saved.all().values() if each == replace(stored, name=setup.name or each.name))
    if found := next(same, None):
        return replace(setup, name=found.name)
    if setup.name and saved.free_name(setup.name) == setup.name:
        return setup
    return replace(setup, name=saved.free_name(setup.model_name))


def _without_token_limit(setup: Setup, finding: Finding) -> Finding:
    """Take out of a finding's remedy the short answer that only this step wants."""
    if not finding.remedy:
        return finding
    corrected = replace(finding.remedy.setup, max_tokens=setup.max_tokens)
    return replace(finding, remedy=replace(finding.remedy, setup=corrected))


def _described(outcome: Outcome) -> str:
    lines = [f"Asked for the capital of France, it said: {outcome.text.strip()}"]
    if outcome.placement:
        lines.append(f"It ran on: {outcome.placement}")
    if outcome.decode_tps and not outcome.simulated:
        lines.append(f"It wrote {outcome.decode_tps:.1f} tokens a second")
    return "\n".join(lines)
