"""What the log pane says about itself."""

from workbench.diagnosis.live import LiveLog
from workbench.diagnosis.relevance import NPU_AND_GPU
from workbench.diagnosis.viewer import Lens, Update
from workbench.logs.capture import State
from workbench.logs.query import EVERYTHING

from .log_lines import LogLines

_SCOPES = {EVERYTHING: "all lines", NPU_AND_GPU: "NPU and GPU"}


def title(log: LiveLog, file_name: str, update: Update, lines: LogLines) -> str:
    """Write a log pane's title. The most needed parts come first, since a narrow pane cuts it short."""
    view, store = update.view, update.view.store
    parts = [file_name or "Log", _SCOPES.get(view.query, "filtered")]
    if update.progress is not None:
        return " · ".join([*parts, f"searching {update.progress:.0%}"])
    if store.dropped:
        parts.append(f"! oldest {store.dropped:,} dropped")
    if lines.selected_from:
        parts.append(f"{len(lines.selected_rows):,} selected")
    if log.state in (State.WAITING, State.NO_LOG):
        parts.append(f"! {log.state}")
    if not file_name and not lines.following:
        unseen = len(view.rows) - lines.count
        parts.append(f"‖ paused, {_roughly(unseen)} new" if unseen > 0 else "‖ paused")
    elif log.state is State.FOLLOWING:
        parts.append("● following")
    count = "{:,}".format if file_name else _roughly
    parts.append(
        count(len(store)) if len(view.rows) == len(store) else f"{count(len(view.rows))} of {count(len(store))}"
    )
    return " · ".join(parts)


def switches(lens: Lens, lines: LogLines) -> str:
    """Write the pane's switches as markup that can be clicked. Their keys show only while they work."""
    each = (
        ("a", "All", "everything", lens.query is EVERYTHING),
        ("C", "Context", "context", lens.context),
        ("w", "Wrap", "wrap", lines.wrap),
        ("z", "Fold", "fold", lens.fold),
    )
    return " · ".join(
        f"[@click={action}]{f'{key} ' if lines.has_focus else ''}{label}[/]{'[b $text-success] ✓[/]' if on else ''}"
        for key, label, action, on in each
    )


def why_empty(log: LiveLog, file_name: str, update: Update, lines: LogLines) -> str:
    """Say why the pane is empty. Returns "" if it shows more than the label of a simulated device."""
    store, labels = update.view.store, int(update.diagnosed.simulated)
    if lines.count > labels:
        return ""
    if update.progress is not None:
        return "Searching…"
    if lines.paused:
        return "Paused. Press Space to carry on."
    if len(store) > labels and update.view.query is not EVERYTHING:
        what = "is about the NPU or GPU" if update.view.query is NPU_AND_GPU else "matches the filter"
        how = "Press a" if lines.has_focus else "Tab to this pane and press a"
        return f"No line {what}.\n{how} to show all lines."
    if file_name:
        return "No lines have been read from this file."
    if log.state is None:
        return "There is no device yet.\nPlug one in, or open a saved log on the Logs page with o."
    if log.state is State.NO_LOG:
        return "This device has no logcat, and no journal to read.\nWhat a run prints will show here: press r."
    return "Nothing has been logged yet.\nPress r to run the setup."


def _roughly(count: int) -> str:
    """Round a count down to two digits. A device never stops logging, and each new title repaints the pane."""
    step = 10 ** max(0, len(str(count)) - 2)
    return f"{count // step * step:,}{'+' if step > 1 else ''}"
