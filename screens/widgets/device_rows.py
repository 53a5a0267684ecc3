"""An inventory as styled rows."""

from collections.abc import Sequence

from textual.content import Content

from workbench.inventory import describe
from workbench.inventory.survey import Inventory
from workbench.inventory.verdicts import Status, Verdict
from workbench.runtimes import registry

from .cells import MUTED

_COLOURS = {
    Status.WORKS: "$text-success",
    Status.CAVEATS: "$text-warning",
    Status.UNKNOWN: "$text-primary",
    Status.WILL_NOT: "$text-error",
}
_BLANK = (Content(),)


def glance(inventory: Inventory) -> Content:
    badges = (
        Content.styled(
            f" {verdict.status.symbol} {_short(verdict.label)} ",
            f"bold {_COLOURS[verdict.status]} on {_COLOURS[verdict.status]} 15%",
        )
        for verdict in registry.verdicts(inventory.facts).values()
    )
    lines = [Content.styled(describe.summary(inventory.facts), "bold"), Content(" ").join(badges)]
    rows = (row for section in describe.sections(inventory.facts).values() for row in section)
    if disputed := [row.label for row in rows if row.disagreements]:
        lines.append(Content.styled(f"! Its sources disagree on: {', '.join(disputed)}", "$text-warning"))
    return Content("\n").join(lines)


def _short(label: str) -> str:
    """Drop the runtime from a label, unless that leaves "NPU": another runtime may work there."""
    return label if label.endswith("NPU") else label.split()[-1]


def verdicts(inventory: Inventory, *, roomy: bool, with_issues: bool) -> list[tuple[Content, ...]]:
    rows: list[tuple[Content, ...]] = [_heading("Will it work?")] if roomy else []
    for verdict in registry.verdicts(inventory.facts).values():
        colour = _COLOURS[verdict.status]
        label = Content.assemble((verdict.status.symbol, colour), f" {verdict.label}")
        remarks = describe.remarks(verdict) if with_issues else describe.brief_remarks(verdict) if roomy else ()
        why = Content.assemble(
            (f"{verdict.status.capitalize()}. ", f"bold {colour}"),
            verdict.reason,
            ("".join(f"\n{remark}" for remark in remarks), MUTED),
        )
        rows += [(label, why), _BLANK] if roomy or with_issues else [(label, why)]
    return rows if rows[-1] is _BLANK else [*rows, _BLANK]


def facts(inventory: Inventory) -> list[tuple[Content, ...]]:
    rows: list[tuple[Content, ...]] = []
    for title, section in describe.sections(inventory.facts).items():
        rows += [_heading(title), *((_label(row.label), _sourced(row)) for row in section), _BLANK]
    return rows[:-1]


def side_by_side(inventories: Sequence[Inventory]) -> list[tuple[Content, ...]]:
    if not inventories:
        return []

    def row(label: str, values: list[Content]) -> tuple[Content, ...]:
        alike = len({value.plain for value in values}) == 1
        return (_label(label) if alike else Content.assemble(("≠ ", "$text-accent"), label), *values)

    rows = [(Content(), *(Content.styled(describe.title(each.facts), "bold") for each in inventories))]
    by_backend = zip(*(registry.verdicts(each.facts).values() for each in inventories), strict=True)
    rows += [row(judged[0].label, list(map(_status, judged))) for judged in by_backend]
    sections = [describe.sections(each.facts, every_row=True) for each in inventories]
    for title in sections[0]:
        rows += [_BLANK, _heading(title)]
        for same_fact in zip(*(each[title] for each in sections), strict=True):
            rows.append(row(same_fact[0].label, [_value(each) for each in same_fact]))
    return rows


def _heading(title: str) -> tuple[Content]:
    return (Content.styled(title, "bold $text-primary"),)


def _label(label: str) -> Content:
    return Content.styled(f"  {label}", MUTED)


def _status(verdict: Verdict) -> Content:
    return Content.styled(f"{verdict.status.symbol} {verdict.status}", _COLOURS[verdict.status])


def _value(row: describe.Row) -> Content:
    return Content(row.value) if row.value else Content.styled("unknown", f"italic {MUTED}")


def _sourced(row: describe.Row) -> Content:
    doubts = "".join(f"\n! but {other}" for other in row.disagreements)
    return Content.assemble(_value(row), (f"  {row.source}", MUTED), (doubts, "$text-warning"))
