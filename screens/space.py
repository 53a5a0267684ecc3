"""What uses the space in Workbench's folder on a device, and freeing it."""

from collections.abc import Collection, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Button, OptionList, Static

from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.staging import space
from workbench.text import counted, size

from .dialogs import Confirm, Dialog
from .widgets.cells import MUTED, cell

_BAR = 10
_MOST_LISTED = 6


class SpaceDialog(Dialog[None]):
    BINDINGS = [
        Binding("X", "clean_unused", "Remove unused", tooltip="Unfinished transfers, and models that no setup uses"),
        Binding("ctrl+x", "clean_all", "Remove all", tooltip="All that Workbench put on the device"),
    ]

    def __init__(self, device: Device) -> None:
        super().__init__(f"Space on {device.serial}{' · SIMULATED' if device.simulated else ''}")
        self._device = device
        self._items: Sequence[space.Item] = ()
        self._total = Static("Measuring…", classes="note")
        self._rows = OptionList(compact=True)

    def compose(self) -> ComposeResult:
        with self.box("enter Remove one · X Unused · ^x All · esc Close"):
            yield self._total
            yield self._rows
            with Horizontal(classes="buttons"):
                yield Button("Remove unused", compact=True, action="screen.clean_unused")
                yield Button("Remove all", compact=True, action="screen.clean_all")
                yield Button("Close", compact=True, action="screen.cancel")

    def on_mount(self) -> None:
        self._measure()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        item = self._items[event.option_index]
        if item.kind == "setup":
            question = f"Remove {item.name} from the device, with the models that only it uses?"
            self._clean(question, space.Selection((item.path,)))
        elif item.unused:
            self.action_clean_unused()
        elif item.used_by:
            self.app.say(f"Remove {' and '.join(item.used_by)}, and this model goes too.")
        else:
            self.app.say("This goes with Remove all.")

    def action_clean_unused(self) -> None:
        if unused := [item for item in self._items if item.unused]:
            question = f"Remove {', '.join(item.name for item in unused)} ({size(sum(item.size for item in unused))})?"
            self._clean(question, space.Selection(unused=True))
        else:
            self.app.say("Nothing is unused.")

    def action_clean_all(self) -> None:
        if self._items:
            self._clean(f"Remove all that Workbench put in {self._device.root}?", space.Selection(everything=True))

    def _clean(self, question: str, selection: space.Selection, also: Collection[str] = ()) -> None:
        """Ask, then clean. The user's own files stay, and are then offered in a question of their own."""
        app, device = self.app, self._device

        def cleaned(done: space.Cleaned) -> None:
            lent = [file for file in done.kept if file.used_by]
            kept = f" Kept {counted(len(lent), 'file')} for {lent[0].used_by[0]}." if lent else ""
            app.say(f"Freed {size(done.freed_bytes)}.{kept}")
            app.recheck()
            if not self.is_attached:
                return
            self._measure()
            if theirs := [file for file in done.kept if not file.used_by]:
                self._clean(_about_results(theirs, device.root), selection, {file.path for file in theirs})

        def answered(agreed: bool | None) -> None:
            if agreed:
                app.tasks.start("Removing", lambda job: space.clean(device, job, selection, also), cleaned)

        note = "These may be the only copies." if also else "The files on this computer are not touched."
        app.push_screen(Confirm("Free space", f"{question}\n\n{note}", "Remove", safe=True), answered)

    def _measure(self) -> None:
        self.app.tasks.start(None, lambda job: space.usage(self._device, job), self._show, self._show, group="space")

    def _show(self, usage: space.Usage | WorkbenchError) -> None:
        if not self.is_attached:
            return
        if isinstance(usage, WorkbenchError):
            self._total.update(cell(f"✗ {usage.title}. {usage.remedy}", style="$text-error"))
            return
        self._items = usage.items
        used = f"Workbench uses {size(usage.used_bytes)}" if usage.items else "Nothing is staged"
        free = "" if usage.free_bytes is None else f", and {size(usage.free_bytes)} is free"
        self._total.update(f"{used}{free}.\n")
        self._rows.set_options(_row(item, usage.used_bytes) for item in usage.items).action_first()


def _about_results(files: Sequence[space.KeptFile], root: str) -> str:
    largest = sorted(files, key=lambda file: -file.size)[:_MOST_LISTED]
    rows = [f"{size(file.size):>8}  {file.path.removeprefix(f'{root}/')}" for file in largest]
    if len(files) > len(largest):
        rows.append(f"and {len(files) - len(largest):,} smaller ones")
    return "\n".join([f"Kept {counted(len(files), 'file')} that Workbench did not make. Remove too?\n", *rows])


def _row(item: space.Item, total: int) -> Content:
    filled = round(_BAR * item.size / (total or 1))
    use = f"used by {', '.join(item.used_by)}" if item.used_by else "unused" if item.unused else ""
    return Content.assemble(
        f"{size(item.size):>8} ",
        ("━" * filled, "$text-primary"),
        ("─" * (_BAR - filled) + f" {item.kind:6} ", MUTED),
        cell(item.name),
        cell(f"  {use}", style="$text-warning" if item.unused else MUTED),
    )
