"""Words an incident as a finding: its headline, its evidence, and the fix for its setting and runtime."""

from dataclasses import replace

from workbench.diagnosis.advice import advice
from workbench.diagnosis.cascade import Incident, Sighting
from workbench.diagnosis.catalogue import Stage
from workbench.diagnosis.context import Setting
from workbench.diagnosis.matcher import Match
from workbench.findings import Finding

_MOST_EVIDENCE = 4
_READ_LOGCAT = (
    "Fail once more, then run `adb logcat -d | workbench diagnose -`: FastRPC and the linker give their reasons there."
)
_CHECKS = {
    None: "Run it again with its verbose log on, and give that and `adb logcat -d` to `workbench diagnose` together.",
    Stage.LINK: "Run `workbench doctor --on-device DIR` on its folder: it names each library that will not load.",
    Stage.SESSION: _READ_LOGCAT,
    Stage.SKEL: _READ_LOGCAT,
    Stage.CONTEXT: "Run `workbench doctor` with this model: it says if the file is whole, suits the chip and fits.",
    Stage.EXECUTE: "Run the same model and input on the CPU. If that works, the fault is in the NPU or GPU backend.",
}
"""For a failure with no known cause: the one check that would tell more, by the stage that it had reached."""
_VERBOSE = "Run it again with QNN's and the runtime's verbose logs on, and give them to `workbench diagnose`."
_WITHOUT_LOGCAT: dict[Setting | None, str] = {
    Setting.BOARD: "Fail once more, then run `journalctl -b | workbench diagnose -`: FastRPC and the kernel log there.",
    Setting.WINDOWS: _VERBOSE,
    Setting.HOST: _VERBOSE,
}
"""What replaces a check that reads logcat, where there is none."""


def finding_for(incident: Incident, setting: Setting | None, runtime: str | None) -> Finding:
    best, cause = incident.best, incident.cause
    rule = best.match.rule
    evidence = _distinct([best, *incident.shown_by])[:_MOST_EVIDENCE]
    own_fix = _filled(rule.fix, best.match)
    topic = rule.advice or ("" if own_fix else cause.id)
    failure = best.match.failure
    title = _filled(rule.title, best.match) or cause.title
    finding = Finding(
        cause.id,
        incident.severity,
        f"{title}, most likely" if failure and rule.candidates else title,
        evidence=tuple(seen.text for seen in evidence),
        fix="\n".join([own_fix or cause.fix, *advice(topic, setting, runtime)]),
        consequences=tuple(seen.text for seen in _distinct(sorted(incident.followed_by, key=lambda seen: seen.number))),
        candidates=incident.candidates,
        check=cause.check if rule.check is None else rule.check,
        lines=tuple(seen.number for seen in evidence),
        occurrences=sum(seen.count for seen in incident.shown_by if seen.match.pattern == best.match.pattern),
        analysis=(str(failure),) if best.match.code else (),
        component=(failure and failure.operation.component) or best.runtime or runtime or None,
        stage=cause.stage,
        setting=setting,
    )
    finding = _unexplained(finding, best) if best.match.unexplained else finding
    if "logcat" in finding.check.lower() and setting in _WITHOUT_LOGCAT:
        return replace(finding, check=_WITHOUT_LOGCAT[setting])
    return finding


def _unexplained(finding: Finding, first: Sighting) -> Finding:
    """Say who failed and how far it had come, which is all that the log shows."""
    when = f" {first.stage.phrase}" if first.stage else ""
    title = f"{finding.component or 'The program'} failed{when}, and the log names no known cause"
    return replace(finding, title=title, stage=first.stage, check=_CHECKS[first.stage])


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    """The first line of each message, whatever time and addresses its repeats carry."""
    by_wording: dict[str, Sighting] = {}
    for seen in sightings:
        by_wording.setdefault("".join(filter(str.isalpha, seen.text)), seen)
    return list(by_wording.values())


def _filled(template: str | None, match: Match) -> str | None:
    """A rule's wording with what its pattern captured. None if this pattern does not capture all that it uses."""
    try:
        return template and template.format_map(match.fields)
    except KeyError:
        return None
