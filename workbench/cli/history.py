"""`workbench history`"""

import click

from workbench.bench import history as engine
from workbench.cli.options import json_option
from workbench.cli.output import emit_json, out
from workbench.text import counted


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--prefill", is_flag=True, help="Chart the prompt's speed, not the answer's.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N runs.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every run as CSV.")
@json_option
def history(words: tuple[str, ...], prefill: bool, last: int | None, as_csv: bool, as_json: bool) -> None:
    """Compare past runs on real devices.

    Words narrow it to the runs that have them all in their device, model, setup, backend or build.
    """
    if as_csv and as_json:
        raise click.UsageError("Choose --csv or --json, not both.")
    kept = engine.load()
    if kept.unreadable:
        lines = counted(len(kept.unreadable), "unreadable line")
        click.echo(f"! Skipped {lines} of {engine.path()}, from line {kept.unreadable[0]}", err=True)
    runs = engine.matching(kept.runs, words)[-(last or 0) :]
    if as_json:
        emit_json(runs)
    elif as_csv:
        from workbench.bench.export import to_csv

        click.echo(to_csv(runs), nl=False)
    elif runs:
        from workbench.bench.chart import chart

        out().print(chart(runs, "prefill" if prefill else "decode"))
        first, latest = (f"{run.time.astimezone():%Y-%m-%d %H:%M}" for run in (runs[0], runs[-1]))
        click.secho(f"\nMedians of {counted(len(runs), 'run')}, {first} to {latest}", dim=True)
    elif kept.runs:
        click.echo(f"None of the {counted(len(kept.runs), 'run')} kept has all of those words.")
    else:
        click.echo("No runs yet. `workbench run` and `workbench bench` on a real device are kept here.")
