"""The keys that a part of the app offers, read from its bindings. Help and the palette both list these."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.binding import Binding
from textual.dom import DOMNode
from textual.widget import Widget


@dataclass(frozen=True)
class Action:
    node: DOMNode
    binding: Binding

    @property
    def key(self) -> str:
        return self.node.app.get_key_display(self.binding)

    @property
    def is_available(self) -> bool:
        return bool(self.node.check_action(self.binding.action, ()))

    async def run(self) -> None:
        await self.node.app.run_action(self.binding.action, self.node)


def actions_of(*nodes: DOMNode) -> Iterator[Action]:
    """Yield the actions that Workbench's own classes bind, once each. Textual's cursor keys would drown them."""
    seen = set()
    for node in nodes:
        for cls in type(node).__mro__:
            ours = not cls.__module__.startswith("textual")
            for binding in Binding.make_bindings(vars(cls).get("BINDINGS", ()) if ours else ()):
                if binding.description and (binding.action, binding.description) not in seen:
                    seen.add((binding.action, binding.description))
                    yield Action(node, binding)


def sections_within(root: Widget) -> dict[str, list[Action]]:
    """Group a page's actions by where they work. A panel whose keys need the focus names itself in KEYS_HEADING."""
    nodes: dict[str, list[DOMNode]] = {"On this page": []}
    for node in root.walk_children(Widget):
        shown = all(each.display for each in node.ancestors_with_self)
        if shown and any(each.focusable for each in node.walk_children(Widget, with_self=True)):
            nodes.setdefault(getattr(node, "KEYS_HEADING", "On this page"), []).append(node)
    sections = {heading: list(actions_of(*each)) for heading, each in nodes.items()}
    return {heading: actions for heading, actions in sections.items() if actions}
