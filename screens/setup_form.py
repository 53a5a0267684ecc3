"""The form in which a setup is picked or changed."""

import os
import shlex
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.suggester import Suggester, SuggestFromList
from textual.widgets import Button, Collapsible, Input, Label, Static

from workbench.errors import BadInput
from workbench.setups.fields import make_setup, split_variables, written_fields
from workbench.setups.setup import Backend, Setup
from workbench.text import sanitize

from .browse import Browse, PathSuggester, completions
from .dialogs import Dialog

_FIELDS = {
    "runtime": "a folder, an archive or release:TAG (empty: latest)",
    "model": "a path, hf:ORG/REPO or device:PATH (empty: a list)",
    "backend": ", ".join(Backend),
    "libs": "SDKs, folders or archives, with ; between them",
    "name": "to save it by",
    "args": "for the runtime, as in a shell",
    "env": "NAME=VALUE ...",
    "draft_model": "for speculative decoding",
    "htp_arch": "such as v68, if the chip stays unknown",
    "threads": "from the device's clusters",
    "cpu_mask": "such as 0xf0",
    "context": "tokens",
    "max_tokens": "in each answer",
    "temperature": "0 is greedy",
    "top_k": "",
    "top_p": "",
    "seed": "",
}
_SHOWN = ("runtime", "model", "backend")
_PATHS = ("runtime", "model", "libs", "draft_model")


class SetupForm(Dialog[Setup]):
    AUTO_FOCUS = "#runtime"
    BINDINGS = [
        Binding("ctrl+o", "browse", "Browse", tooltip="Pick this field's path from a list"),
        Binding("tab", "complete", "Complete", tooltip="Complete this field's path, or go to the next field"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, setup: Setup | None) -> None:
        super().__init__("Setup")
        self._before = setup

    def compose(self) -> ComposeResult:
        values = _as_typed(self._before) if self._before else {}
        folded = [key for key in _FIELDS if key not in _SHOWN]
        in_use = ", ".join(key.replace("_", " ") for key in folded if values.get(key))
        title = f"More ({in_use} set)" if in_use else "More: libs, name, arguments, threads, sampling…"
        with self.box("tab Complete · ^o Browse · enter Use · esc Close"):
            with _Fields():
                yield from (_row(key, values.get(key)) for key in _SHOWN)
                yield Collapsible(*(_row(key, values.get(key)) for key in folded), title=title)
            yield Static(id="matches")
            yield Static(id="mistake")
            yield self.buttons("Use")

    def on_input_changed(self) -> None:
        self.query_one("#matches", Static).update()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        model = self.query_one("#model", Input)
        if event.input.id == "runtime" and not model.value.strip():
            model.focus()
        else:
            self.action_accept()

    def action_complete(self) -> None:
        """Complete a path as a shell does: extend it, or else list the matches. Failing both, go to the next field."""
        field, shown = self.focused, self.query_one("#matches", Static)
        if isinstance(field, Input) and field.id in _PATHS and field.value and field.selection.is_empty:
            typed = field.value.rpartition(";")[2].lstrip() if field.id == "libs" else field.value
            matches = completions(typed) if typed else []
            shared = os.path.commonprefix(matches)  # noqa: RUF071
            if len(shared) >= len(typed) and shared != typed:
                field.value = field.value.removesuffix(typed) + shared
                field.action_end()
                return
            if len(matches) > 1 and not shown.content:
                shown.update(Content(sanitize("  ".join(Path(match).name for match in matches))))
                return
        shown.update()
        self.focus_next()

    def action_browse(self, key: str = "") -> None:
        key = key or (self.focused and self.focused.id) or ""
        if key not in _PATHS:
            self.app.say("Only a path can be browsed for: runtime, model, libs or draft model.")
            return
        field = self.query_one(f"#{key}", Input)
        adding = key == "libs" and bool(field.value.strip())

        def fill(path: Path | None) -> None:
            if path:
                field.value = f"{field.value}; {path}" if adding else str(path)
                field.focus()

        self.app.push_screen(Browse(f"Choose the {key.replace('_', ' ')}", "" if adding else field.value), fill)

    def action_accept(self) -> None:
        typed = {field.id or "": field.value.strip() for field in self.query(Input)}
        try:
            before = self._before or Setup()
            unshown = {"prompts": before.prompts, "fix_config": before.fix_config}
            name = typed.pop("name")
            self.dismiss(make_setup(_as_fields(typed) | unshown, Path.cwd(), name))
        except BadInput as error:
            self.query_one("#mistake", Static).update(Content(sanitize(f"✗ {error.title}. {error.remedy}")))
            if (key := error.title.split()[0]) in _FIELDS:
                if key not in _SHOWN:
                    self.query_one(Collapsible).collapsed = False
                self.query_one(f"#{key}").focus()


class _Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """The form's scrolling area. It has no keys of its own, so the arrows move between fields."""


class _Ellipsis(Button, can_focus=False):
    """The "…" button that browses for a field's value. It is for the mouse, so Tab passes over it."""


def _row(key: str, value: str | None) -> HorizontalGroup:
    field = Input(value, _FIELDS[key], suggester=_suggester(key), id=key, compact=True)
    browse = [_Ellipsis("…", compact=True, action=f"screen.browse('{key}')")] if key in _PATHS else []
    return HorizontalGroup(Label(key.replace("_", " ")), field, *browse)


def _suggester(key: str) -> Suggester | None:
    if key in _PATHS:
        return PathSuggester()
    return SuggestFromList(Backend) if key == "backend" else None


def _as_typed(setup: Setup) -> dict[str, str]:
    fields = written_fields(setup, Path.cwd())
    return {key: str(value) for key, value in fields.items()} | {
        "name": setup.name or "",
        "libs": "; ".join(fields.get("libs", ())),
        "args": shlex.join(setup.args),
        "env": shlex.join(f"{name}={value}" for name, value in setup.env.items()),
    }


def _as_fields(typed: dict[str, str]) -> dict[str, Any]:
    words = {}
    for key in ("args", "env"):
        try:
            words[key] = shlex.split(typed[key])
        except ValueError as error:
            raise BadInput(f"{key} cannot be read", f"{error}.") from error
    libs = [path.strip() for path in typed["libs"].split(";") if path.strip()]
    return typed | {"libs": libs, "args": words["args"], "env": split_variables(words["env"])}
