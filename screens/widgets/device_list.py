"""The attached devices, one to a line."""

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from workbench.device.protocol import Attached
from workbench.fleet import FleetState
from workbench.text import counted

from .cells import cell


def name_of(attached: Attached, state: FleetState) -> str:
    inventory = state.inventories.get(attached.serial)
    return (inventory and inventory.facts.model.value) or attached.model or attached.serial


class DeviceList(OptionList):
    _rows: list[tuple[str, Content]] = []

    def show(self, state: FleetState) -> None:
        width = min(22, max(Content(name_of(each, state)).cell_length for each in state.attached))
        rows = [(each.serial, _row(each, state, width)) for each in state.attached]
        serials = [serial for serial, _ in rows]
        with self.prevent(OptionList.OptionHighlighted):
            if rows != self._rows:
                self._rows = rows
                self.set_options(Option(row, id=serial) for serial, row in rows)
                simulated = any(each.simulated for each in state.attached)
                self.border_title = counted(len(rows), "simulated device" if simulated else "device")
            self.highlighted = serials.index(state.serial) if state.serial in serials else None


def _row(attached: Attached, state: FleetState, width: int) -> Content:
    inventory = state.inventories.get(attached.serial)
    if not attached.ready:
        mark, detail = ("✗ ", "$text-error"), cell(attached.state, 13, "$text-error")
    elif inventory:
        chip = (inventory.facts.soc.value, inventory.facts.htp_arch.value)
        mark, detail = ("● ", "$text-success"), cell(" ".join(filter(None, chip)), 13)
    elif attached.serial in state.failures:
        mark, detail = ("! ", "$text-warning"), cell("not answering", 13, "$text-warning")
    else:
        mark, detail = ("○ ", "dim"), cell("reading…", 13, "dim")
    return Content.assemble(mark, cell(name_of(attached, state), width, "bold"), "  ", detail)
