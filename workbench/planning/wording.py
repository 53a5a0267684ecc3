"""Wording that the findings of both loaders share."""

from collections.abc import Iterable, Sequence

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Elf
from workbench.planning.library_index import LibraryIndex, SearchScope
from workbench.planning.loadcheck.loaders import Lookup
from workbench.planning.loadcheck.target import Target, describe

MOST_SHOWN = 3
LIBS = "the setup's libs (--libs)"
"""As both the app and the command line know it."""


def listed(names: Iterable[str]) -> str:
    """ "a, b and c", or "a, b, c and 5 more"."""
    words = list(dict.fromkeys(names))
    if len(words) > MOST_SHOWN + 1:
        words[MOST_SHOWN:] = [f"{len(words) - MOST_SHOWN:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def names_are(lookups: Sequence[Lookup]) -> str:
    names = {lookup.name: None for lookup in lookups}
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


def what_became_of(lookup: Lookup, target: Target, library_index: LibraryIndex) -> list[str]:
    """What the loader found in its place, and the namesakes that are at hand."""
    lines = [f"{lookup.wanted_by} needs {lookup.name}"] if lookup.wanted_by else []
    if lookup.found:
        lines.append(f"{lookup.found.source} is found first, and is {describe(lookup.found)}")
    seen = lookup.found and str(lookup.found.source)
    if good := library_index.fitting(lookup.name, lookup.side, target):
        newest = max(good, key=lambda elf: elf.sdk or ())
        return [*lines, f"{newest.source} would do, but the loader does not reach it"]
    others = [found for found in namesakes(lookup.name, library_index) if str(found.source) != seen]
    return [*lines, *(f"{found.source} is {describe(found)}" for found in others[:1])]


def namesakes(name: str, library_index: LibraryIndex) -> list[Found]:
    """The setup's files of that name. Of an SDK's many, the one for ARM is what people take for the right one."""
    return sorted(
        library_index.at(SearchScope.GIVEN, name),
        key=lambda found: isinstance(found, Elf) and found.machine != "aarch64",
    )


def is_at_hand(lookup: Lookup, target: Target, library_index: LibraryIndex) -> bool:
    return bool(library_index.fitting(lookup.name, lookup.side, target))


def unreadable(lookups: Iterable[Lookup]) -> str:
    places = sorted({place for lookup in lookups for place in lookup.hidden})
    outermost = [place for place in places if not any(place.startswith(f"{other}/") for other in places)]
    return f"the shell may not read {listed(outermost)}"
