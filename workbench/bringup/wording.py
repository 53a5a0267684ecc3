"""assets/bringup.toml: each step's words, its findings, and what is particular to some chips."""

import fnmatch
import re
from functools import cache

import msgspec

from workbench.findings import Finding, has_error
from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import issues_for
from workbench.planning.plan import Plan
from workbench.storage import asset


class Words(msgspec.Struct, forbid_unknown_fields=True):
    title: str
    explanation: str
    without_qnn: str = ""
    causes: list[str] = []
    warnings: list[str] = []
    files: str = ""
    known_issues: list[str] = []
    pick: str = ""
    get: str = ""
    commands: list[str] = []
    commands_on_windows: list[str] = []

    def takes(self, finding: Finding) -> bool:
        return finding.cause in self.causes or (finding.cause in self.warnings and not has_error([finding]))


class _Particular(msgspec.Struct):
    soc: str
    step: str
    text: str
    runtime: str = ""


class _File(msgspec.Struct):
    steps: dict[str, Words]
    particulars: list[_Particular]


@cache
def _file() -> _File:
    return msgspec.toml.decode(asset("bringup.toml").read_bytes(), type=_File)


def words() -> dict[str, Words]:
    """Return each step's words by its key, in order."""
    return _file().steps


def filled(text: str, facts: Facts) -> str:
    return text.format(soc=facts.soc.value or "this chip", arch=facts.htp_arch.value or "this NPU's")


def step_of(finding: Finding, plan: Plan) -> str:
    if finding.cause == "skel-not-found" and not plan.facts.htp_arch.value:
        return "chip"
    # Causes such as wrong-abi can be about any file, so the file decides.
    files = [node.name for root in plan.tree for node in root.walk() if node.name in finding.title]
    steps = {key: step for key, step in words().items() if plan.uses_qnn or key != "sdk"}
    by_cause = (key for key, step in steps.items() if step.takes(finding))
    by_file = (key for key, step in steps.items() if step.files and fnmatch.filter(files, step.files))
    return next(by_cause, None) or next(by_file, "sdk" if plan.runtime and plan.runtime.comes_with_sdk else "build")


def particulars(key: str, facts: Facts, runtime: str) -> list[str]:
    soc = facts.soc.value or ""
    for_step = (each for each in _file().particulars if each.step == key and each.runtime in ("", runtime))
    return [filled(each.text, facts) for each in for_step if re.search(each.soc, soc)]


def known_issues(key: str, facts: Facts) -> list[str]:
    issues = issues_for("qnn", facts)
    return [f"{issue.summary}. {issue.advice}" for issue in issues if issue.id in words()[key].known_issues]
