"""The form in which a setup is picked or changed."""

import shlex
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.suggester import Suggester, SuggestFromList
from textual.widgets import Button, Input, Label, Static

from workbench.errors import BadInput
from workbench.setups.fields import make_setup, split_variables, written_fields
from workbench.setups.setup import Backend, Setup
from workbench.text import sanitize

from .browse import Browse, PathSuggester
from .dialogs import Dialog

_FIELDS = {
    "runtime": "a llama.cpp package, or a PowerServe build",
    "model": "a GGUF file, a PowerServe model folder, or device:PATH",
    "libs": "SDKs, folders or archives, parted by ;",
    "backend": ", ".join(Backend),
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
_PATHS = ("runtime", "model", "libs", "draft_model")


class SetupForm(Dialog[Setup]):
    AUTO_FOCUS = "#runtime"
    BINDINGS = [
        Binding("ctrl+o", "browse", "Browse", tooltip="Pick this field's path from a list"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, setup: Setup | None) -> None:
        super().__init__("Setup")
        self._before = setup

    def compose(self) -> ComposeResult:
        values = _as_typed(self._before) if self._before else {}
        with self.box("→ Complete · ^o Browse · enter Use · esc Close"):
            with _Fields():
                for key, hint in _FIELDS.items():
                    with HorizontalGroup():
                        yield Label(key.replace("_", " "))
                        yield Input(values.get(key), hint, suggester=_suggester(key), id=key, compact=True)
                        if key in _PATHS:
                            yield _Ellipsis("…", compact=True, action=f"screen.browse('{key}')")
            yield Static(id="mistake")
            yield self.buttons("Use")

    def on_input_submitted(self) -> None:
        empty = [field for field in self.query("#runtime, #model").results(Input) if not field.value.strip()]
        if empty:
            empty[0].focus()
        else:
            self.action_accept()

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

        self.app.push_screen(Browse(f"Choose {_FIELDS[key].split(',')[0]}", "" if adding else field.value), fill)

    def action_accept(self) -> None:
        typed = {field.id or "": field.value.strip() for field in self.query(Input)}
        try:
            prompts = self._before.prompts if self._before else ()
            name = typed.pop("name")
            self.dismiss(make_setup(_as_fields(typed) | {"prompts": prompts}, Path.cwd(), name))
        except BadInput as error:
            self.query_one("#mistake", Static).update(Content(sanitize(f"✗ {error.title}. {error.remedy}")))
            if (key := error.title.split()[0]) in _FIELDS:
                self.query_one(f"#{key}").focus()


class _Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Leaves the arrow keys to the form."""


class _Ellipsis(Button, can_focus=False):
    """For the mouse."""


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
