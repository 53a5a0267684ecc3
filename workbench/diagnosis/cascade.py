"""Groups matched lines into incidents: one for each failure, with the lines that follow from it folded under."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from workbench.diagnosis.catalogue import CRASH, UNKNOWN, Cause, Role, Stage, downstream
from workbench.diagnosis.matcher import Match
from workbench.findings import Severity

REACH = 2_000
"""Lines further apart than this are not taken for parts of one failure."""
_NEIGHBOURS = 150
_RIGHT_AFTER = 5
_STRENGTH = {Role.EVIDENCE: 0, Role.SYMPTOM: 1, Role.HINT: 2}


@dataclass(eq=False)
class Sighting:
    """A line that met a rule."""

    match: Match
    number: int
    text: str
    pid: int | None = None
    runtime: str | None = None
    stage: Stage | None = None
    """The stage that its process had reached."""
    count: int = 1
    """How many lines like it this one stands for."""
    since: int | None = None
    """Where they began, if it stands for several. `number` is then the last."""


@dataclass(eq=False)
class Incident:
    """One failure: the lines that show it, and the lines that follow from it."""

    cause: Cause
    shown_by: list[Sighting] = field(default_factory=list)
    followed_by: list[Sighting] = field(default_factory=list)
    was_fatal: bool = False
    """Whether the program died of it, though it is usually only a warning."""

    @property
    def best(self) -> Sighting:
        """The line that tells most: the strongest, then one that names a file, a code or the like, then the first."""

        def rank(seen: Sighting) -> tuple[int, bool, bool]:
            return _STRENGTH[seen.match.role], not seen.match.subject, not (seen.match.fields or seen.match.code)

        return self.shown_by[0] if self.shown_by[0].match.unexplained else min(self.shown_by, key=rank)

    @property
    def proved(self) -> bool:
        return self.best.match.role is Role.EVIDENCE

    @property
    def severity(self) -> Severity:
        own = [seen for seen in self.shown_by + self.followed_by if seen.match.cause is self.cause]
        own = [seen for seen in own if seen in self.shown_by or not seen.match.loose]
        levels = (seen.match.rule.severity or self.cause.severity for seen in own if seen.match.role in _STRENGTH)
        fatal = self.was_fatal or any(seen.match.rule.severity is Severity.ERROR for seen in self.followed_by)
        return Severity.ERROR if fatal else min(levels, key=list(Severity).index)

    @property
    def candidates(self) -> tuple[str, ...]:
        own = self.best.match.rule.candidates
        return self.cause.candidates if own is None else own

    @property
    def pids(self) -> set[int | None]:
        return {seen.pid for seen in self.shown_by + self.followed_by}

    def absorb(self, other: "Incident") -> None:
        self.followed_by += other.shown_by + other.followed_by


def fold(sightings: Iterable[Sighting]) -> list[Incident]:
    """The incidents that some lines add up to: worst first, then those that are proved, then in the log's order."""
    in_order = sorted(sightings, key=lambda seen: seen.number)
    incidents = _by_known_links([seen for seen in in_order if not seen.match.unexplained])
    incidents = _by_stage(_without_the_settled(incidents))
    incidents += _unexplained([seen for seen in in_order if seen.match.unexplained], incidents)
    return sorted(
        incidents, key=lambda it: (list(Severity).index(it.severity), not it.proved or it.best.match.unexplained)
    )


def _by_known_links(sightings: list[Sighting]) -> list[Incident]:
    """Fold each line under a nearby one that the catalogue says leads to it."""
    firm = [seen for seen in sightings if seen.match.role in (Role.EVIDENCE, Role.SYMPTOM)]
    failures = _Nearby(_roots(firm))
    hints = [seen for seen in sightings if seen.match.role is Role.HINT and failures.find(seen, _confirms)]
    roots = _roots(sorted(firm + hints, key=lambda seen: seen.number))

    incidents: dict[tuple[str, str | None], Incident] = {}
    incident_of: dict[Sighting, Incident] = {}
    nearby = _Nearby(roots)
    for root in roots:
        assert root.match.cause
        subject = root.match.subject or (nearby.find(root, _names_the_file) or root).match.subject
        incident = incidents.setdefault((root.match.cause.id, subject), Incident(root.match.cause))
        incident.shown_by.append(root)
        incident_of[root] = incident
    for seen in sightings:
        if seen not in incident_of and (source := nearby.find(seen, _accounts_for)):
            incident_of[source].followed_by.append(seen)
    return list(incidents.values())


def _without_the_settled(incidents: list[Incident]) -> list[Incident]:
    """Fold an undecided incident under one that is among its candidates.

    They may be any distance apart, as when a program's output and its logcat are read one after the other.
    """
    kept = []
    for incident in incidents:
        answers = (it for it in incidents if it.cause.id in incident.candidates and not it.candidates)
        answer = next(
            (it for it in answers if it.best.match.code or _outranks(it.best.match, incident.best.match)), None
        )
        if answer and _one_process(answer, incident):
            answer.absorb(incident)
        else:
            kept.append(incident)
    return kept


def _by_stage(incidents: list[Incident]) -> list[Incident]:
    """Fold what fails later in a run under what failed before it."""
    kept: list[Incident] = []
    for incident in sorted(incidents, key=lambda it: (not it.proved, it.shown_by[0].number)):
        if root := next((earlier for earlier in kept if _follows(incident, earlier)), None):
            root.absorb(incident)
        else:
            kept.append(incident)
    return sorted(kept, key=lambda it: it.shown_by[0].number)


def _follows(later: Incident, root: Incident) -> bool:
    """Whether one incident is a consequence of another, though the catalogue does not link their causes."""
    yields = later.best.match.loose and root.proved
    if (
        (root.severity is not Severity.ERROR and not yields)
        or later.cause is root.cause
        or not _one_process(root, later)
    ):
        return False
    # The GPU's failure does not bring about the NPU's, and a program may carry on after either.
    processors = {root.cause.processor, later.cause.processor}
    if processors == {"npu", "gpu"}:
        return False
    lines = _Nearby(sorted(root.shown_by + root.followed_by, key=lambda seen: seen.number))
    if not all(lines.find(seen, lambda *_: True) for seen in later.shown_by):
        return False
    comes_after = root.shown_by[0].number < later.shown_by[0].number
    stages = root.cause.stage, later.cause.stage
    in_a_later_stage = stages[0] is not None and stages[1] is not None and stages[0].order < stages[1].order
    if later.proved:  # A crash report is never folded away.
        return comes_after and in_a_later_stage and processors in ({"npu"}, {"gpu"}) and later.cause.id != CRASH
    return comes_after or yields or (root.proved and (in_a_later_stage or root.cause.id in later.candidates))


def _unexplained(sightings: list[Sighting], incidents: list[Incident]) -> list[Incident]:
    """Fold each fatal line under a nearby error, or a warning just before it. The rest make an incident a process."""
    incident_of = {seen: it for it in incidents for seen in it.shown_by + it.followed_by}
    known = sorted(incident_of, key=lambda seen: seen.number)
    errors = {it for it in incidents if it.severity is Severity.ERROR}
    near_an_error = _Nearby(seen for seen in known if incident_of[seen] in errors)
    near_a_warning = _Nearby(seen for seen in known if incident_of[seen] not in errors)
    left: dict[int | None, Incident] = {}
    for seen in sightings:
        assert seen.match.cause
        if source := near_an_error.find(seen, lambda *_: True):
            incident_of[source].followed_by.append(seen)
        elif (source := near_a_warning.find(seen, lambda *_: True)) and (
            seen.match.loose or 0 < seen.number - source.number <= _RIGHT_AFTER
        ):
            warning = incident_of[source]
            warning.followed_by.append(seen)
            warning.was_fatal = warning.was_fatal or seen.match.role is Role.EVIDENCE
        else:
            pid = next((pid for pid in reversed(left) if _may_be_one(pid, seen.pid)), seen.pid)
            left.setdefault(pid, Incident(seen.match.cause)).shown_by.append(seen)
    return list(left.values())


class _Nearby:
    """Finds, among some lines, those near another and of its process."""

    def __init__(self, in_order: Iterable[Sighting]) -> None:
        self._sightings = list(in_order)
        self._numbers = [seen.number for seen in self._sightings]
        self._floods = [seen for seen in self._sightings if seen.since]

    def find(self, seen: Sighting, related: Callable[[Match, Match], bool]) -> Sighting | None:
        """The closest line before `seen` that is related to it, or else the closest after.

        After counts too, since stdout, stderr and logcat are seldom saved in their true order.
        """
        around = (other for other in self._around(seen.number) if _may_be_one(other.pid, seen.pid))
        return next((other for other in around if related(other.match, seen.match)), None)

    def _around(self, number: int) -> Iterator[Sighting]:
        first, here, last = (bisect_left(self._numbers, number + step) for step in (-REACH, 0, REACH))
        yield from reversed(self._sightings[max(first, here - _NEIGHBOURS) : here])
        yield from self._sightings[here : min(last, here + _NEIGHBOURS)]
        yield from (flood for flood in self._floods if (flood.since or 0) <= number <= flood.number)


def _one_process(one: Incident, other: Incident) -> bool:
    """Whether two incidents may be of one process."""
    pids = [{seen.pid for seen in it.shown_by} for it in (one, other)]
    return any(_may_be_one(mine, theirs) for mine in pids[0] for theirs in pids[1])


def _may_be_one(pid: int | None, other: int | None) -> bool:
    """Whether two lines may be of one process. A line with no pid may be of any."""
    return pid == other or not pid or not other


def _roots(sightings: list[Sighting]) -> list[Sighting]:
    nearby = _Nearby(sightings)
    return [seen for seen in sightings if not nearby.find(seen, _outranks)]


def _outranks(other: Match, seen: Match) -> bool:
    """Whether `other` is the more specific account of what `seen` reports."""
    assert other.cause and seen.cause
    if other.cause is seen.cause:
        return other.role is Role.EVIDENCE and seen.role is not Role.EVIDENCE and _same_file(other, seen)
    explained = other.cause.explains if other.rule.explains is None else other.rule.explains
    if seen.role is Role.EVIDENCE:
        return seen.cause.id in explained
    return seen.cause.id in explained or seen.cause.id in downstream(other.cause.id)


def _accounts_for(root: Match, seen: Match) -> bool:
    assert root.cause
    if seen.role is Role.CONSEQUENCE:
        return seen.cause is None or seen.cause.id in downstream(root.cause.id)
    return root.cause is seen.cause if seen.role is Role.HINT else _outranks(root, seen)


def _confirms(failure: Match, hint: Match) -> bool:
    assert failure.cause
    if hint.rule.explains:
        return failure.cause.id in hint.rule.explains
    return failure.cause is hint.cause or _outranks(hint, failure)


def withdraws(recovery: Match, number: int, pid: int | None, seen: Sighting) -> bool:
    """Whether a later success, on the line with this number and pid, shows that `seen` was only a first try.

    Even evidence was a first try, if the same process went on to start the very skel that it names.
    """
    assert recovery.cause
    match, explained = seen.match, recovery.rule.explains or ()
    if number - seen.number >= REACH or match.cause is None:
        return False
    if explained and recovery.subject and pid is not None and pid == seen.pid and recovery.subject in seen.text:
        return True
    if match.loose and _may_be_one(pid, seen.pid) and (match.bare or recovery.cause.id == UNKNOWN):
        return True
    about_it = _same_file(recovery, match) if match.cause is recovery.cause else match.cause.id in explained
    return about_it and match.role in (Role.SYMPTOM, Role.HINT)


def _names_the_file(other: Match, seen: Match) -> bool:
    return other.cause is seen.cause and other.subject is not None


def _same_file(one: Match, other: Match) -> bool:
    return None in (one.subject, other.subject) or one.subject == other.subject
