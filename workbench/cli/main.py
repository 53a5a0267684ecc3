"""The `workbench` command. Each subcommand is imported only when it is called."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from workbench.cli.help import Command
from workbench.cli.options import ARGUMENTS, global_options, open_session, refuse_repeats
from workbench.errors import BadInput, Cancelled, WorkbenchError

COMMANDS = {
    "Start here": {
        "chat": "Chat with a model on the device; it downloads what is missing",
        "devices": "List the devices, and what will work on each",
        "connect": "Reach a phone over Wi-Fi, or a Linux board over SSH",
        "bringup": "Take a new board from a cable to first tokens, step by step",
    },
    "Get a model": {
        "models": "List models that suit the device",
        "get": "Download a runtime and a model, to run later with no network",
        "downloads": "List or remove what was downloaded",
    },
    "Run a model": {
        "run": "Answer one prompt, and say how fast and where it ran",
        "serve": "Let other programs use the model, through the OpenAI API",
        "present": "Show a demo to an audience, or rehearse one",
        "stage": "Send the runtime and the model to the device, and run nothing",
        "exec": "Send and run a program of your own that uses the NPU",
        "clean": "Show what Workbench keeps on the device, and remove it",
    },
    "Measure": {
        "bench": "Measure the speed, try several settings, or find the fastest",
        "compare": "Say whether a change made it faster",
        "profile": "Show where the NPU's time goes",
        "history": "Show past runs",
    },
    "Find a fault": {
        "doctor": "Check whether a runtime and a model will load; changes nothing",
        "inspect": "Say what a library, a model or a folder really is",
        "logs": "Follow the device's log",
        "diagnose": "Find the cause of a failure in a saved log",
        "explain": "Say what an error code or a cause means",
        "report": "Write a report to share",
    },
}


class Commands(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"workbench.cli.{cmd_name}")
        command: click.Command = getattr(module, "exec_" if cmd_name == "exec" else cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta[ARGUMENTS] = tuple(args)
        if args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing:
            from workbench.text import nearest

            ctx.fail(f"There is no command {args[0]!r}. {nearest(args[0], self.list_commands(ctx))}")
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, words)
            taken = {param.name for param in command.params}
            for param in self.params:
                if ctx.params.get(param.name or "") and param.name not in taken:
                    click.echo(f"{param.opts[0]} has no effect on `workbench {name}`.", err=True)
        return name, command, words

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            refuse_repeats(self, args)
        except BadInput as error:
            ctx.fail(error.title)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WorkbenchError as error:
            failure = error
        except KeyboardInterrupt:
            failure = Cancelled()
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            failure = BadInput.from_os_error(error)
        from workbench.cli.output import show_error

        show_error(failure, as_json="--json" in ctx.meta.get(ARGUMENTS, ()))
        raise click.exceptions.Exit(failure.exit_code)


@click.group(
    "workbench",
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 fine, 1 a failed check or run, 2 bad usage or input, 3 no usable device.",
)
@global_options
@click.version_option(package_name="hexagon-workbench")
@click.pass_context
def workbench(ctx: click.Context, /, **_: object) -> None:
    """Run LLMs on Snapdragon devices, over adb or SSH. With no command, opens the app.

    New here? Plug in a phone and run `workbench chat`. With no device at hand, add --simulate.
    """
    if ctx.invoked_subcommand is None:
        from workbench.cli.present import open_app

        open_app(open_session(ctx))


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Nor is there any use in collecting them on the way out.
    # A pipe on Windows defaults to a code page that cannot hold a model's output.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    workbench(prog_name="workbench", windows_expand_args=False)
