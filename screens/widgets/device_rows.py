"""An inventory as styled rows."""

from collections.abc import Sequence

from textual.content import Content

from workbench.inventory import describe
from workbench.inventory.survey import Inventory
from workbench.inventory.verdicts import BACKENDS, Status, Verdict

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
            f" {verdict.status.symbol} {BACKENDS[backend].split()[-1]} ",
            f"bold {_COLOURS[verdict.status]} on {_COLOURS[verdict.status]} 15%",
        )
        for backend, verdict in inventory.backends.items()
    )
    return Content.assemble((describe.summary(inventory.facts), "bold"), "\n", Content(" ").join(badges))


def verdicts(inventory: Inventory) -> list[tuple[Content, ...]]:
    rows: list[tuple[Content, ...]] = [_heading("Will it work?")]
    for backend, verdict in inventory.backends.items():
        label = Content.assemble((verdict.status.symbol, _COLOURS[verdict.status]), f" {BACKENDS[backend]}")
        remarks = "".join(f"\n{remark}" for remark in describe.remarks(verdict))
        why = Content.assemble(
            (f"{verdict.status.capitalize()}. ", f"bold {_COLOURS[verdict.status]}"),
            verdict.reason,
            (remarks, "$text-muted"),
        )
        rows += [(label, why), _BLANK]
    return rows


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
    rows += [row(name, [_status(each.backends[key]) for each in inventories]) for key, name in BACKENDS.items()]
    sections = [describe.sections(each.facts) for each in inventories]
    for title in sections[0]:
        rows += [_BLANK, _heading(title)]
        for same_fact in zip(*(each[title] for each in sections), strict=True):
            rows.append(row(same_fact[0].label, [_value(each) for each in same_fact]))
    return rows


def _heading(title: str) -> tuple[Content]:
    return (Content.styled(title, "bold $text-primary"),)


def _label(label: str) -> Content:
    return Content.styled(f"  {label}", "$text-muted")


def _status(verdict: Verdict) -> Content:
    return Content.styled(f"{verdict.status.symbol} {verdict.status}", _COLOURS[verdict.status])


def _value(row: describe.Row) -> Content:
    return Content(row.value) if row.value else Content.styled("unknown", "italic $text-muted")


def _sourced(row: describe.Row) -> Content:
    doubts = "".join(f"\n! but {other}" for other in row.disagreements)
    return Content.assemble(_value(row), (f"  {row.source}", "$foreground 50%"), (doubts, "$text-warning"))
