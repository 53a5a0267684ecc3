"""A dependency tree as rows, for a terminal or the app."""

from collections.abc import Iterator, Sequence

from workbench.staging.plan import Dependency


def outline(tree: Sequence[Dependency], with_system: bool = False) -> list[tuple[str, Dependency]]:
    """Each node, after the guide lines that lead to it. The system's own libraries would crowd out the rest."""

    def shown(nodes: Sequence[Dependency]) -> list[Dependency]:
        return [node for node in nodes if with_system or node.detail != "system"]

    def rows(node: Dependency, branch: str, stem: str) -> Iterator[tuple[str, Dependency]]:
        yield branch, node
        needs = shown(node.needs)
        for need in needs:
            last = need is needs[-1]
            yield from rows(need, stem + ("└ " if last else "├ "), stem + ("  " if last else "│ "))

    return [row for root in shown(tree) for row in rows(root, "", "")]
