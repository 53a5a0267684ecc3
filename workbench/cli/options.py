"""Flags that several commands share. Nothing heavy is imported until a command runs."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from workbench.errors import BadInput, WorkbenchError

if TYPE_CHECKING:
    from workbench.device.protocol import Device
    from workbench.session import Session
    from workbench.setups.setup import Setup

Callback: TypeAlias = Callable[..., Any]

ARGUMENTS = "workbench.arguments"
"""Where the context keeps the subcommand's words as typed."""

_YES = "workbench.yes"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _together(*decorators: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    return lambda function: functools.reduce(lambda done, each: each(done), reversed(decorators), function)


global_options = _together(
    click.option(
        "-s",
        "--serial",
        multiple=True,
        metavar="SERIAL",
        help="The device: its serial or chip, ssh://[USER@]HOST[:PORT], or local.",
    ),
    click.option("-H", "adb_host", metavar="HOST", help="The adb server's host."),
    click.option("-P", "adb_port", type=click.IntRange(1, 65535), metavar="PORT", help="The adb server's port."),
    click.option("--simulate", is_flag=True, help="Practise on simulated devices."),
)


def open_session(ctx: click.Context) -> Session:
    """The global flags count before the command's name, or after it."""
    from workbench.session import Session

    before, after = ctx.find_root().params, ctx.params

    def flag(name: str) -> Any:
        return after.get(name) or before.get(name)

    for name, typed in (("adb_host", "-H"), ("adb_port", "-P")):
        if before.get(name) not in (None, flag(name)):
            raise _given_twice(typed)

    return Session(
        simulate=bool(flag("simulate")),
        serials=(*(before.get("serial") or ()), *(after.get("serial") or ())),
        host=flag("adb_host"),
        port=flag("adb_port"),
        notify=functools.partial(click.echo, err=True),
    )


def refuse_repeats(command: click.Command, words: Sequence[str]) -> None:
    """Raise BadInput if an option that takes one value is given several. click would keep the last in silence."""
    params = [copy.copy(param) for param in command.params]
    single = [each for each in params if isinstance(each, click.Option) and not (each.multiple or each.is_flag)]
    for option in single:
        option.multiple = True
    collector = click.Command(command.name, params=params)
    # A resilient parser leaves every other mistake for the real one to report.
    ctx = click.Context(collector, resilient_parsing=True)
    ctx.allow_interspersed_args = command.context_settings.get(
        "allow_interspersed_args", command.allow_interspersed_args
    )
    values, _, _ = collector.make_parser(ctx).parse_args(list(words))
    for option in single:
        given = values.get(option.name or "")
        if isinstance(given, list) and len(set(given)) > 1:
            raise _given_twice(max(option.opts, key=len))


def _given_twice(flag: str) -> BadInput:
    return BadInput(f"{flag} is given more than once", "This command takes one. Keep the one that you mean.")


def device_options(command: Callback) -> Callback:
    """Passes `session`."""

    @global_options
    @functools.wraps(command)
    def wrapper(*, serial: object, adb_host: object, adb_port: object, simulate: object, **rest: Any) -> Any:
        return command(session=open_session(click.get_current_context()), **rest)

    return wrapper


def saved_names(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    try:
        return [name for name in open_session(ctx).setups.all() if name.startswith(typed)]
    except WorkbenchError:
        return []


_PATH = click.Path(readable=False)
_SETUP_FLAGS: dict[str, dict[str, Any]] = {
    "runtime": {"type": _PATH, "help": "A runtime's folder or archive, release:TAG or release:latest."},
    "model": {"type": _PATH, "help": "A GGUF file, a model folder, hf:ORG/REPO[:QUANT] or device:PATH."},
    "libs": {"type": _PATH, "multiple": True, "help": "An SDK, folder or archive to take libraries from."},
    "backend": {
        "type": click.Choice(["auto", "npu", "opencl", "vulkan", "cpu"], case_sensitive=False),
        "help": "Where the model runs. opencl and vulkan use the GPU.",
    },
    "env": {"multiple": True, "metavar": "NAME=VALUE", "help": "A variable for the runtime."},
    "htp_arch": {"metavar": "vNN", "help": "The NPU's version, such as v73, if Workbench cannot tell it."},
    "fix_config": {"is_flag": True, "default": None, "help": "Stage the model's config with its faults corrected."},
    "draft_model": {"type": _PATH, "help": "A small model for speculative decoding."},
    "threads": {"metavar": "N", "help": "CPU threads. By default, chosen to suit the device's cores."},
    "cpu_mask": {"metavar": "HEX", "help": "The cores to run on."},
    "context": {"metavar": "N", "help": "Context length in tokens."},
    "temperature": {"metavar": "T", "help": "Sampling temperature; 0 is greedy."},
    "top_k": {"metavar": "N", "help": "Sample from the N likeliest tokens."},
    "top_p": {"metavar": "P", "help": "Sample from the likeliest tokens that add up to P."},
    "seed": {"metavar": "N", "help": "Seed for sampling."},
}
SETUP_PARAMS = frozenset({*_SETUP_FLAGS, "yes"})
DEVICE_PARAMS = frozenset({"serial", "adb_host", "adb_port", "simulate"})
_SWEPT = ("runtime", "model", "backend", "threads")
"""The flags that `bench` takes more than once."""


def _setup_flags(words: str, repeatable: Sequence[str] = ()) -> Callable[[Callback], Callback]:
    flags = _SETUP_FLAGS | {key: _SETUP_FLAGS[key] | {"multiple": True} for key in repeatable}
    return _together(
        click.argument("words", nargs=-1, metavar=f"{words} [-- RUNTIME_ARGS]", shell_complete=saved_names),
        *(click.option(f"--{key.replace('_', '-')}", **details) for key, details in flags.items()),
        click.option(
            "-y",
            "--yes",
            is_flag=True,
            expose_value=False,
            callback=lambda ctx, _, agreed: ctx.meta.update({_YES: agreed}),
            help="Download the runtime and model that Workbench chooses, without asking.",
        ),
    )


def partial_setup_options(command: Callback, or_path: bool = False) -> Callback:
    """Passes `session` and `fields`: Setup's keywords, as far as they were given. Flags beat a saved setup.

    With `or_path`, a name that is no saved setup may be a file or a folder, and is passed as `path`.
    """

    @_setup_flags("[SETUP | PATH]" if or_path else "[SETUP]")
    @device_options
    @functools.wraps(command)
    def wrapper(*, session: Session, words: tuple[str, ...], **rest: Any) -> Any:
        names, extra = _names_and_extra(words)
        if len(names) > 1:
            raise click.UsageError(f"Unexpected argument {names[1]!r}. The runtime's own arguments go after --.")
        name = names[0] if names else None
        if or_path and name and Path(name).exists() and name not in session.setups.all():
            rest["path"], name = Path(name).absolute(), None
        typed = {key: rest.pop(key) for key in _SETUP_FLAGS}
        return command(session=session, fields=merged_fields(session, name, typed, extra), **rest)

    return wrapper


def sweep_options(command: Callback) -> Callback:
    """Passes `session` and `sweep`: Setup's keywords for each combination of the named setups and repeated flags."""

    @_setup_flags("[SETUP]...", _SWEPT)
    @device_options
    @functools.wraps(command)
    def wrapper(*, session: Session, words: tuple[str, ...], **rest: Any) -> Any:
        from workbench.bench.combinations import combinations
        from workbench.bench.workload import read_counts

        names, extra = _names_and_extra(words)
        typed = {key: rest.pop(key) for key in _SETUP_FLAGS}
        choices = {key: typed.pop(key) for key in _SWEPT}
        choices["threads"] = choices["threads"] and read_counts(",".join(choices["threads"]), "--threads", 1024)
        setups = [merged_fields(session, name, typed, extra) for name in dict.fromkeys(names) or [None]]
        return command(session=session, sweep=combinations(setups, choices), **rest)

    return wrapper


def merged_fields(session: Session, name: str | None, typed: dict[str, Any], extra: tuple[str, ...]) -> dict[str, Any]:
    """Lay typed flags and the runtime's `extra` arguments over the saved setup `name`. Returns Setup's keywords."""
    from workbench.setups.fields import read_fields, split_variables

    for key in ("runtime", "model", "draft_model"):
        if typed.get(key) == "":
            raise BadInput(f"--{key.replace('_', '-')} is empty", "If it came from a variable, check that it is set.")
    given = read_fields(typed | {"env": split_variables(typed.get("env", ())), "args": extra}, Path.cwd())
    if name is None:
        return given
    saved = session.setup(name)
    given["libs"] = (*given.get("libs", ()), *saved.libs)
    given["env"] = {**saved.env, **given.get("env", {})}
    given["args"] = (*saved.args, *given.get("args", ()))
    return {key: value for key, value in vars(saved).items() if value is not None} | given


def optional_setup_options(command: Callback) -> Callback:
    """Passes `session` and `setup`, which is None if nothing of one was given."""

    @partial_setup_options
    @functools.wraps(command)
    def wrapper(*, session: Session, fields: dict[str, Any], **rest: Any) -> Any:
        return command(session=session, setup=ready_setup(session, fields) if fields else None, **rest)

    return wrapper


def setup_options(command: Callback) -> Callback:
    """Passes `session` and `setup`, as `ready_setup` makes it."""

    @partial_setup_options
    @functools.wraps(command)
    def wrapper(*, session: Session, fields: dict[str, Any], **rest: Any) -> Any:
        return command(session=session, setup=ready_setup(session, fields), **rest)

    return wrapper


def ready_setup(
    session: Session, fields: dict[str, Any], devices: list[Device] | None = None, headers_only: bool = False
) -> Setup:
    """Make a setup that can be staged: choose the runtime or model that it lacks, and get what is on a server.

    The devices are by default those that the command's flags name.
    `headers_only` is for a command that stages nothing.
    """
    from workbench.setups.setup import Setup

    setup = Setup(**fields)
    if setup.is_local:
        return setup
    from workbench.cli.consent import complete

    ctx = click.get_current_context()
    flags = {name: bool(ctx.params.get(name)) for name in ("force", "update")}
    flags["headers_only"] = headers_only or bool(ctx.params.get("dry_run"))
    return complete(session, devices or chosen_devices(session), setup, yes=ctx.meta.get(_YES, False), **flags)


def chosen_devices(session: Session) -> list[Device]:
    """The one device that is meant, or several with --all or more than one -s. If simulated, by default the phone."""
    if click.get_current_context().params.get("everywhere") or len(session.serials) > 1:
        return session.every_device()
    if session.simulate:
        session.prefer("simulated-phone")
    return [session.device()]


def _names_and_extra(words: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split the names of setups from the runtime's own arguments. click drops the `--` between them."""
    typed: tuple[str, ...] = click.get_current_context().meta.get(ARGUMENTS, ())
    count = next((n for n in range(len(words)) if typed[n - len(words) - 1 :] == ("--", *words[n:])), len(words))
    return words[:count], words[count:]
