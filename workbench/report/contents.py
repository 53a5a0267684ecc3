"""What goes into a report, gathered from the device, the setup, logs and history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.bench import history
from workbench.device.protocol import Device
from workbench.device.requests import Refused
from workbench.diagnosis.engine import Diagnoser, diagnose_files
from workbench.doctor.check import check
from workbench.errors import DeviceTimeout
from workbench.findings import Finding, settle
from workbench.inventory.survey import Inventory, probe_facts
from workbench.job import Job
from workbench.logs.capture import NoLog, dump
from workbench.planning.plan import Dependency, Plan
from workbench.report.charts import Chart, Headline, charts, headline, own_runs
from workbench.secrets import shown_argument, shown_value
from workbench.setups.setup import Setup
from workbench.staging.remote import SETUPS, list_remote


@dataclass(frozen=True)
class Examined:
    """Something that was searched for problems."""

    subject: str
    findings: Sequence[Finding] = ()
    obstacle: str = ""
    """Why it could not be."""


@dataclass(frozen=True)
class StagedFile:
    name: str
    size: int | None
    """None for a link that leads nowhere."""
    sha256: str
    """Empty unless the file is still as it was when it was verified."""


@dataclass
class Report:
    inventory: Inventory | None = None
    plan: Plan | None = None
    examined: list[Examined] = field(default_factory=list)
    staged: dict[str, list[StagedFile]] = field(default_factory=dict)
    """By setup."""
    headline: Headline | None = None
    charts: list[Chart] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        return bool(self.inventory and self.inventory.simulated)

    def setup_rows(self, private: bool) -> list[tuple[str, str]]:
        """Return the setup as labelled rows. Only a private report has prompts, and values that may be secrets."""
        assert self.plan
        plan, setup = self.plan, self.plan.setup
        env = {name: value if private else shown_value(name, value) for name, value in setup.env.items()}
        args = setup.args if private else map(shown_argument, setup.args)
        rows = [
            ("Runtime", f"{plan.runtime}, from {setup.runtime}"),
            ("Model", str(setup.model or "")),
            ("Backend", f"{plan.backend}. {plan.why}".strip()),
            ("Libraries", "\n".join(map(str, setup.libs))),
            *(("Variable", f"{name}={value}") for name, value in {**plan.env, **env}.items()),
            ("Arguments", " ".join(args)),
            ("Prompts", "\n".join(setup.prompts) if private else ""),
        ]
        return [(label, text) for label, text in rows if text]

    def libraries(self) -> list[tuple[int, Dependency]]:
        """What each loader will open, with its depth in the tree."""

        def walk(needs: Sequence[Dependency], depth: int) -> Iterator[tuple[int, Dependency]]:
            for need in needs:
                yield depth, need
                yield from walk(need.needs, depth + 1)

        return list(walk(self.plan.tree, 0)) if self.plan else []


def gather(
    device: Device | None, job: Job, setup: Setup | None, logs: Sequence[Path | str], last_run: Sequence[Finding]
) -> Report:
    # Saved logs come first, so that a wrong path is refused before the device is touched.
    in_files = diagnose_files(logs, (), job).findings if logs else []
    report = Report()
    if device:
        report.inventory = probe_facts(device, job)
        report.plan = check(device, setup, job) if setup else None
        report.staged = _staged(device, job, report.plan)
        runs = [] if device.simulated else own_runs(history.load().runs, report.inventory.facts, setup)
        report.headline, report.charts = headline(runs), charts(runs)
    foreseen = report.plan.findings if report.plan else ()
    if report.plan:
        report.examined.append(Examined(f"The setup {report.plan.setup.label}", foreseen))
    if logs:
        names = ", ".join("Standard input" if str(log) == "-" else Path(log).name for log in logs)
        report.examined.append(Examined(names, settle(in_files, foreseen)))
    if device:
        report.examined.append(_recent_log(device, job))
    told = {finding.title for examined in report.examined for finding in examined.findings}
    if news := [finding for finding in last_run if finding.title not in told]:
        report.examined.append(Examined("Also seen in the app", news))
    return report


def _recent_log(device: Device, job: Job) -> Examined:
    job.report("Reading the device's log")
    subject, diagnoser = "The device's recent log", Diagnoser()
    try:
        for chunk in dump(device, job):
            diagnoser.feed(chunk)
    except (NoLog, Refused, DeviceTimeout):
        return Examined(subject, obstacle="It has no log that this user can read.")
    return Examined(subject, diagnoser.findings())


def _staged(device: Device, job: Job, plan: Plan | None) -> dict[str, list[StagedFile]]:
    """List the files in the plan's folder, or with no plan, in every setup's."""
    held = list_remote(device, job)
    verified = {record.stamp: record.sha256 for record in held.manifest.files.values()}
    staged: dict[str, list[StagedFile]] = {}
    for entry in held.files_in(plan.folder if plan else held.path(SETUPS)):
        setup, _, name = entry.path.removeprefix(f"{held.path(SETUPS)}/").partition("/")
        target = held.targets.get(entry.path)
        file = StagedFile(name, target.size, verified.get(target.stamp, "")) if target else StagedFile(name, None, "")
        staged.setdefault(setup, []).append(file)
    return staged
