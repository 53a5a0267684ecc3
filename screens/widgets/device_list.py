"""The attached devices, one to a line."""

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from workbench.device.protocol import Attached
from workbench.fleet import FleetState
from workbench.text import counted

from .cells import cell

_CHIP = 14


def name_of(attached: Attached, state: FleetState) -> str:
    inventory = state.inventories.get(attached.serial)
    return (inventory and inventory.facts.model.value) or attached.model or attached.serial


class DeviceList(OptionList):
    _state = FleetState()
    _rows: list[tuple[str, Content]] = []

    def on_resize(self) -> None:
        self.show(self._state)

    def show(self, state: FleetState) -> None:
        self._state = state
        longest = max((Content(name_of(each, state)).cell_length for each in state.attached), default=0)
        name_width = min(longest, 30, max(8, self.size.width - _CHIP - 5))
        # Devices of one model differ only in their serials, which are shown where they fit.
        roomy = self.size.width - _CHIP - name_width > 15
        rows = [
            (each.serial, _row(each, state, name_width) + cell(f"  {each.serial}" if roomy else "", None, "dim"))
            for each in state.attached
        ]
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
        symbol, colour, detail = "✗", "$text-error", attached.state
    elif inventory:
        chip = (inventory.facts.soc.value, inventory.facts.htp_arch.value)
        symbol, colour, detail = "●", "$text-success", " ".join(filter(None, chip))
    elif attached.serial in state.failures:
        symbol, colour, detail = "!", "$text-warning", "not answering"
    else:
        symbol, colour, detail = "○", "dim", "reading…"
    name = cell(name_of(attached, state), width, "bold")
    return Content.assemble((f"{symbol} ", colour), name, "  ", cell(detail, _CHIP, "" if symbol == "●" else colour))
