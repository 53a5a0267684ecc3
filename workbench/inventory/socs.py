"""The SoC table, assets/socs.csv."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cache

from workbench.storage import asset


@dataclass(frozen=True)
class Soc:
    """A row of the table."""

    name: str
    aliases: tuple[str, ...] = ()
    soc_ids: tuple[int, ...] = ()
    platform: str | None = None
    codename: str | None = None
    marketing_name: str | None = None
    soc_model: int | None = None
    arch: str | None = None
    """As "v68", or "none" for a chip with no DSP that QNN can use."""
    vtcm_mb: int | None = None
    npus: int | None = None
    adreno: str | None = None
    same_die_as: str | None = None
    borrowed: tuple[str, ...] = ()
    """The fields that were taken from `same_die_as`."""

    @property
    def die(self) -> str:
        return self.same_die_as or self.name


_OF_THE_DIE = ("marketing_name", "soc_model", "arch", "vtcm_mb", "npus", "adreno")


@cache
def socs() -> tuple[Soc, ...]:
    lines = asset("socs.csv").read_text(encoding="utf-8").splitlines()
    rows = {row["name"]: _soc(row) for row in csv.DictReader(line for line in lines if line[:1] != "#")}
    return tuple(_borrow(soc, rows[soc.same_die_as]) if soc.same_die_as else soc for soc in rows.values())


def by_name(name: str) -> Soc | None:
    """Look a chip up. A suffix (SM8750-AC) marks a variant of one die; a prefix (SA8650P, SM8650) does not."""
    known = {alias: soc for soc in socs() for alias in (soc.name, *soc.aliases)}
    unbinned = name.upper().partition("-")[0]
    if soc := known.get(name.upper()) or known.get(unbinned):
        return soc
    base = known.get(re.sub(r"(?<=\d)[A-Z]{1,2}$", "", unbinned))
    return base and _borrow(Soc(unbinned, platform=base.platform, codename=base.codename), base)


def by_id(soc_id: int) -> list[Soc]:
    return [soc for soc in socs() if soc_id in soc.soc_ids]


def by_soc_model(soc_model: int) -> list[Soc]:
    """Return the chips that QNN knows by this number."""
    return [soc for soc in socs() if soc.soc_model == soc_model and "soc_model" not in soc.borrowed]


def _soc(row: dict[str, str]) -> Soc:
    def number(column: str) -> int | None:
        return int(row[column]) if row[column] else None

    return Soc(
        name=row["name"],
        aliases=tuple(row["aliases"].split()),
        soc_ids=tuple(map(int, row["soc_ids"].split())),
        platform=row["platform"] or None,
        codename=row["codename"] or None,
        marketing_name=row["marketing_name"] or None,
        soc_model=number("soc_model"),
        arch=row["arch"] or None,
        vtcm_mb=number("vtcm_mb"),
        npus=number("npus"),
        adreno=row["adreno"] or None,
        same_die_as=row["same_die_as"] or None,
    )


def _borrow(soc: Soc, donor: Soc) -> Soc:
    values = {name: getattr(donor, name) for name in _OF_THE_DIE if getattr(soc, name) is None}
    return replace(soc, same_die_as=donor.die, borrowed=tuple(values), **values)
