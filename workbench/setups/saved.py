"""The saved setups: finding one by name, naming a new one, and saving only what the user changed."""

import dataclasses
import itertools
import re
from collections.abc import Callable
from pathlib import Path

from workbench.errors import BadInput
from workbench.setups import file as setups_file
from workbench.setups.setup import Setup
from workbench.text import nearest


class SavedSetups:
    """The setups of one file, which is read afresh each time."""

    def __init__(self, path: Path, read_only: Callable[[], dict[str, Setup]] = dict) -> None:
        """Open a file's setups. `read_only` gives more, which those of the file hide."""
        self.path = path
        self._read_only = read_only
        self._as_opened: dict[str, Setup] = {}
        """Each setup as it was handed out, so that saving it can tell what its user has changed."""

    def all(self) -> dict[str, Setup]:
        saved = self._read_only() | setups_file.load(self.path)
        self._as_opened = saved | self._as_opened
        return saved

    def open(self, name: str) -> Setup:
        """Return the setup of this name, in any letter case. Raises BadInput if there is none."""
        setups = self.all()
        found = setups.get(name) or next((setups[key] for key in setups if key.lower() == name.lower()), None)
        if found is None:
            how = "Give --runtime and --model, or save a setup from the app's Launch page."
            raise BadInput(f"There is no setup named {name} in {self.path}", nearest(name, setups) or how)
        self.mark_opened(found)
        return found

    def mark_opened(self, setup: Setup) -> None:
        """Note that the user goes on from this saved setup, which was taken from `all`."""
        self._as_opened[setup.label] = setup

    def save(self, setup: Setup, *, with_secrets: bool = False) -> Setup:
        """Write what has changed since the setup was opened, and return it as saved.

        One-off values that may be secrets are left out, unless the user asked to save this very setup.
        """
        named = self.named(setup if with_secrets else setup.without_secrets())
        saved = setups_file.save(self.path, named, self._as_opened.get(named.label))
        self.mark_opened(saved)
        return saved

    def save_tuned(self, tuned: Setup, origin: str | None) -> Setup:
        """Save the backend and cores that tuning chose. `origin` names the saved setup that tuning began with.

        A setup that is new to the file gets its origin's variables and arguments, and none that were given once.
        """
        opened = self._as_opened.get(origin or "", Setup())
        setup = dataclasses.replace(tuned, env=opened.env, args=opened.args)
        if setup.name != origin:
            return self.save(setup)
        before = setups_file.load(self.path).get(setup.label, setup)
        saved = setups_file.save(self.path, _with_tuning_of(tuned, before), before)
        self.mark_opened(saved)
        return saved

    def named(self, setup: Setup) -> Setup:
        """Return the setup with its own name, or else a free one after its model. A name says where it is staged."""
        return dataclasses.replace(setup, name=setup.name or self.free_name(setup.model_name))

    def named_for_tuning(self, setup: Setup) -> Setup:
        """Name a setup for tuning. One that differs from the saved one in more than tuning changes gets a new name."""
        saved = self._as_opened.get(setup.name or "")
        if saved and _with_tuning_of(setup, saved) != dataclasses.replace(setup, env=saved.env, args=saved.args):
            return dataclasses.replace(setup, name=self.free_name(saved.label))
        return self.named(setup)

    def free_name(self, wanted: str) -> str:
        """Return a valid name like this one, which no saved setup has."""
        stem = re.sub(r"[^\w.-]+", "-", wanted).strip(".-")[:56] or "setup"
        taken = {name.lower() for name in self.all()}
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name.lower() not in taken)


def _with_tuning_of(tuned: Setup, setup: Setup) -> Setup:
    return dataclasses.replace(setup, backend=tuned.backend, threads=tuned.threads, cpu_mask=tuned.cpu_mask)
