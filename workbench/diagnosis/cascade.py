"""From matched lines to findings: each cascade becomes one finding, with what follows from it folded under."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from workbench.diagnosis.catalogue import Cause, Role, downstream
from workbench.diagnosis.matcher import Match
from workbench.findings import Finding, Severity

REACH = 2_000
"""Lines further apart than this are not taken for parts of one failure."""
_NEIGHBOURS = 150
_MOST_EVIDENCE = 4
_STRENGTH = {Role.EVIDENCE: 0, Role.SYMPTOM: 1, Role.HINT: 2}


@dataclass(eq=False)
class Sighting:
    match: Match
    number: int
    text: str
    count: int = 1
    """How many lines like it this one stands for."""
    since: int | None = None
    """Where they began, if it stands for several. `number` is then the last."""


@dataclass
class Incident:
    """One failure: the lines that show it, and the lines that follow from it."""

    cause: Cause
    shown_by: list[Sighting] = field(default_factory=list)
    followed_by: list[Sighting] = field(default_factory=list)

    @property
    def best(self) -> Sighting:
        """The strongest line, and of those the first that names a file, or failing that anything."""

        def rank(seen: Sighting) -> tuple[int, bool, bool]:
            return _STRENGTH[seen.match.role], not seen.match.subject, not seen.match.fields

        return min(self.shown_by, key=rank)

    @property
    def severity(self) -> Severity:
        own = [seen for seen in self.shown_by + self.followed_by if seen.match.cause is self.cause]
        levels = (seen.match.rule.severity or self.cause.severity for seen in own if seen.match.role in _STRENGTH)
        return min(levels, key=list(Severity).index)

    @property
    def candidates(self) -> tuple[str, ...]:
        own = self.best.match.rule.candidates
        return self.cause.candidates if own is None else own

    def finding(self) -> Finding:
        best = self.best.match
        rule, cause = best.rule, self.cause
        evidence = _distinct([self.best, *self.shown_by])[:_MOST_EVIDENCE]
        return Finding(
            cause.id,
            self.severity,
            _filled(rule.title, best) or cause.title,
            evidence=tuple(seen.text for seen in evidence),
            fix=_filled(rule.fix, best) or cause.fix,
            consequences=tuple(seen.text for seen in _distinct(self.followed_by)),
            candidates=self.candidates,
            check=cause.check if rule.check is None else rule.check,
            lines=tuple(seen.number for seen in evidence),
            occurrences=sum(seen.count for seen in self.shown_by if seen.match.pattern == best.pattern),
        )


def fold(sightings: Iterable[Sighting]) -> list[Incident]:
    """Worst first, then those that are proved, then in the log's order."""
    standing = sorted(sightings, key=lambda seen: seen.number)
    firm = [seen for seen in standing if seen.match.role in (Role.EVIDENCE, Role.SYMPTOM)]
    unexplained = _Nearby(_roots(firm))
    hints = [seen for seen in standing if seen.match.role is Role.HINT and unexplained.find(seen, _confirms)]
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
    for seen in standing:
        if seen not in incident_of and (source := nearby.find(seen, _accounts_for)):
            incident_of[source].followed_by.append(seen)
    return sorted(
        _without_the_settled(list(incidents.values())),
        key=lambda it: (list(Severity).index(it.severity), it.best.match.role is not Role.EVIDENCE),
    )


def _without_the_settled(incidents: list[Incident]) -> Iterator[Incident]:
    """A program's "it failed" may be any distance from logcat's reason, when the two are read one after the other."""
    for incident in incidents:
        answers = (it for it in incidents if it.cause.id in incident.candidates and not it.candidates)
        if answer := next((it for it in answers if _outranks(it.best.match, incident.best.match)), None):
            answer.followed_by += incident.shown_by + incident.followed_by
        else:
            yield incident


class _Nearby:
    def __init__(self, in_order: Iterable[Sighting]) -> None:
        self._sightings = list(in_order)
        self._numbers = [seen.number for seen in self._sightings]
        self._floods = [seen for seen in self._sightings if seen.since]

    def find(self, seen: Sighting, related: Callable[[Match, Match], bool]) -> Sighting | None:
        """The closest line before `seen` that is related to it, or else the closest after.

        After counts too, since stdout, stderr and logcat are seldom saved in their true order.
        """
        return next((other for other in self._around(seen.number) if related(other.match, seen.match)), None)

    def _around(self, number: int) -> Iterator[Sighting]:
        first, here, last = (bisect_left(self._numbers, number + step) for step in (-REACH, 0, REACH))
        yield from reversed(self._sightings[max(first, here - _NEIGHBOURS) : here])
        yield from self._sightings[here : min(last, here + _NEIGHBOURS)]
        yield from (flood for flood in self._floods if (flood.since or 0) <= number <= flood.number)


def _roots(sightings: list[Sighting]) -> list[Sighting]:
    nearby = _Nearby(sightings)
    return [seen for seen in sightings if not nearby.find(seen, _outranks)]


def _outranks(other: Match, seen: Match) -> bool:
    """Is `other` the more specific account of what `seen` reports?"""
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


def withdraws(recovery: Match, number: int, seen: Sighting) -> bool:
    """Does a later success, on the line with this number, show that `seen` was only a first try?"""
    about_it = recovery.cause is not seen.match.cause or _same_file(recovery, seen.match)
    return about_it and number - seen.number < REACH


def _names_the_file(other: Match, seen: Match) -> bool:
    return other.cause is seen.cause and other.subject is not None


def _same_file(one: Match, other: Match) -> bool:
    return None in (one.subject, other.subject) or one.subject == other.subject


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    """The first line of each message, whatever time and addresses its repeats carry."""
    by_wording: dict[str, list[Sighting]] = defaultdict(list)
    for seen in sightings:
        by_wording["".join(filter(str.isalpha, seen.text))].append(seen)
    return [alike[0] for alike in by_wording.values()]


def _filled(template: str | None, match: Match) -> str | None:
    """Not every pattern of a rule captures each name that its wording uses."""
    try:
        return template and template.format_map(match.fields)
    except KeyError:
        return None
