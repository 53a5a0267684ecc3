"""The keys that a part of the app offers, read from its bindings. Help and the palette both list these."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.binding import Binding
from textual.dom import DOMNode


@dataclass(frozen=True)
class Action:
    node: DOMNode
    binding: Binding

    @property
    def key(self) -> str:
        return self.node.app.get_key_display(self.binding)

    async def run(self) -> None:
        await self.node.app.run_action(self.binding.action, self.node)


def actions_of(*nodes: DOMNode) -> Iterator[Action]:
    """Only what Workbench's own classes declare, once each; Textual's cursor keys would drown them."""
    seen = set()
    for node in nodes:
        for cls in type(node).__mro__:
            ours = not cls.__module__.startswith("textual")
            for binding in Binding.make_bindings(vars(cls).get("BINDINGS", ()) if ours else ()):
                if binding.description and (binding.action, binding.description) not in seen:
                    seen.add((binding.action, binding.description))
                    yield Action(node, binding)


def actions_within(root: DOMNode) -> Iterator[Action]:
    shown = (node for node in root.walk_children() if all(each.display for each in node.ancestors_with_self))
    return actions_of(root, *shown)
