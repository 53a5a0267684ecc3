"""Wording that the findings of both loaders share."""

import shlex
from collections.abc import Iterable, Sequence

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Elf
from workbench.findings import Finding, Severity
from workbench.planning.library_index import LibraryIndex, SearchScope
from workbench.planning.loadcheck.loaders import Lookup
from workbench.planning.loadcheck.target import Target, describe

MOST_SHOWN = 3
LIBS = "the setup's libs (--libs)"
"""The library folders, named for users of the app and of the command line."""


def listed(names: Iterable[str]) -> str:
    """Join names as "a, b and c", or as "a, b, c and 5 more"."""
    words = list(dict.fromkeys(names))
    if len(words) > MOST_SHOWN + 1:
        words[MOST_SHOWN:] = [f"{len(words) - MOST_SHOWN:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def names_are(lookups: Sequence[Lookup]) -> str:
    names = {lookup.name: None for lookup in lookups}
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


def what_became_of(lookup: Lookup, target: Target, library_index: LibraryIndex) -> list[str]:
    """Return the evidence for a failed lookup: what the loader found, and what the setup has under that name."""
    lines = [f"{lookup.wanted_by} needs {lookup.name}"] if lookup.wanted_by else []
    if lookup.found:
        lines.append(f"{lookup.found.source} is found first, and is {describe(lookup.found)}")
    seen = lookup.found and str(lookup.found.source)
    if good := library_index.fitting(lookup.name, lookup.side, target):
        newest = max(good, key=lambda elf: elf.sdk or ())
        return [*lines, f"{newest.source} is the right file, but is not on the search path"]
    others = [found for found in namesakes(lookup.name, library_index) if str(found.source) != seen]
    return [*lines, *(f"{found.source} is {describe(found)}" for found in others[:1])]


def namesakes(name: str, library_index: LibraryIndex) -> list[Found]:
    """Return the setup's files of that name. The one for ARM64 is first: people take it for the right one."""
    return sorted(
        library_index.at(SearchScope.GIVEN, name),
        key=lambda found: isinstance(found, Elf) and found.machine != "aarch64",
    )


def is_available(lookup: Lookup, target: Target, library_index: LibraryIndex) -> bool:
    """Whether the setup has a usable file of that name, wherever the loader looks."""
    return bool(library_index.fitting(lookup.name, lookup.side, target))


def not_readable(lookups: Sequence[Lookup], cause: str, severity: Severity) -> Finding:
    """Return the finding for libraries that are in the right place, but closed to the user who runs the program."""
    paths = [lookup.denied[0] for lookup in lookups]
    fix = f"On the device, run `{shlex.join(['chmod', 'a+r', *paths])}`, or copy the files there again."
    evidence = (*(f"permission denied: {path}" for path in paths), 'the loader reports such a file as "not found"')
    return Finding(cause, severity, f"{names_are(lookups)} there, but may not be read", evidence, fix)


def unreadable(lookups: Iterable[Lookup]) -> str:
    places = sorted({place for lookup in lookups for place in lookup.hidden})
    outermost = [place for place in places if not any(place.startswith(f"{other}/") for other in places)]
    return f"the shell may not read {listed(outermost)}"
