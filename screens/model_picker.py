"""Picking a model, with all that the choice would download in view."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.events import Click
from textual.widgets import Button, OptionList, Static
from textual.widgets.option_list import Option

from workbench.choosing.models import Choice
from workbench.choosing.offer import Offer
from workbench.setups.setup import Setup
from workbench.text import sanitize

from .dialogs import Dialog
from .widgets.cells import MUTED, cell

OWN_FILES = Setup()
"""What the picker returns when the user would rather name files of their own."""


class ModelPicker(Dialog[Setup]):
    """Offers models to choose from. Choosing one agrees to the downloads that are shown under the list."""

    BINDINGS = [Binding("e", "own_files", "My own files")]

    def __init__(self, device_name: str, offers: list[tuple[Choice, Offer]], first: Choice | None) -> None:
        super().__init__(f"Chat on {device_name}")
        self._offers, self._first = offers, first

    def compose(self) -> ComposeResult:
        choices = [choice for choice, _ in self._offers]
        width = min(30, max(len(choice.title) for choice in choices))
        with self.box("↑↓ Move · enter Chat · e My own files · esc Close"):
            yield _Models(*(Option(_row(choice, width)) for choice in choices), compact=True)
            yield Static(id="terms")
            yield self.buttons("Chat")

    def on_mount(self) -> None:
        choices = [choice for choice, _ in self._offers]
        self.query_one(OptionList).highlighted = choices.index(self._first) if self._first else 0

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        choice, offer = self._offers[event.option_index]
        lines = [Content(sanitize(choice.note or str(choice.model)))]
        lines += [
            Content.assemble(
                (f"{item.role:9}", MUTED), sanitize(item.title), ("\n" + " " * 9 + sanitize(item.terms), MUTED)
            )
            for item in offer.items
        ]
        if offer.note:
            lines.append(Content.styled(f"! {offer.note}", "$text-warning"))
        if self.app.session.simulate:
            lines.append(Content.styled("SIMULATED: small stand-ins come from a folder, with no network.", MUTED))
        elif speed := next(filter(None, (each.published_speed for each, _ in self._offers)), None):
            lines.append(Content.styled(speed.caption, MUTED))
        self.query_one("#terms", Static).update(Content("\n").join(lines))
        self.query_one("#accept", Button).label = f"{offer.request} and chat" if offer.downloads else "Chat"
        self.query_one("#accept").refresh(layout=True)

    def on_option_list_option_selected(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        self.dismiss(self._offers[self.query_one(OptionList).highlighted or 0][1].setup)

    def action_own_files(self) -> None:
        self.dismiss(OWN_FILES)


class _Models(OptionList):
    """The list of models. A first click only highlights, so that size and licence show before any download."""

    async def _on_click(self, event: Click) -> None:
        clicked = event.style.meta.get("option")
        if clicked is not None and clicked != self.highlighted:
            event.prevent_default()
            self.highlighted = clicked


def _row(choice: Choice, width: int) -> Content:
    return Content.assemble(
        cell(choice.title, width, "bold"),
        f"  {choice.size_text:>8}  ",
        cell(choice.state, 16, "$text-error" if choice.fits is False else "$text-success"),
        (f"{choice.published_speed} *" if choice.published_speed else "", "dim"),
    )
