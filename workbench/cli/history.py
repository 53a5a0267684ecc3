"""`workbench history`"""

import click

from workbench.bench import history as engine
from workbench.bench.records import Run
from workbench.cli.help import Command
from workbench.cli.options import json_option
from workbench.cli.output import emit_json, only_flag, out
from workbench.text import counted


@click.command(cls=Command)
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--prefill", is_flag=True, help="Chart the prompt's speed, not the answer's.")
@click.option("--over-time", is_flag=True, help="Chart each setup's benches in order, with what changed.")
@click.option("--timeline", is_flag=True, help="Show the latest run of `bench --minutes`.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N runs.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every run as CSV.")
@json_option
def history(
    words: tuple[str, ...],
    prefill: bool,
    over_time: bool,
    timeline: bool,
    last: int | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show past runs on real devices.

    Words narrow it to the runs that have them all in their device, model, setup, label, backend or build.
    """
    form = only_flag(csv=as_csv, json=as_json)
    only_flag(timeline=timeline, over_time=over_time)
    kept = load_runs()
    runs = engine.matching(kept, words)[-(last or 0) :]
    if timeline:
        runs = [run for run in runs if run.timeline][-1:]
    if form == "json":
        emit_json(runs)
    elif form == "csv":
        from workbench.bench import export

        click.echo(export.timeline_csv(runs) if timeline else export.history_csv(runs), nl=False)
    elif runs:
        _show(runs, prefill, over_time, timeline)
    elif timeline:
        click.echo("No such run yet. `workbench bench SETUP --minutes 5` makes one.")
    elif kept:
        click.echo(f"None of the {counted(len(kept), 'run')} kept has all of those words.")
    else:
        click.echo("No runs yet. `workbench run` and `workbench bench` on a real device are kept here.")


def load_runs() -> list[Run]:
    """Read the history, and tell of any lines that had to be skipped."""
    kept = engine.load()
    if kept.unreadable:
        lines = counted(len(kept.unreadable), "unreadable line")
        click.echo(f"! Skipped {lines} of {engine.path()}, from line {kept.unreadable[0]}", err=True)
    return kept.runs


def _show(runs: list[Run], prefill: bool, over_time: bool, timeline: bool) -> None:
    from workbench.bench import chart

    metric: chart.Metric = "prefill" if prefill else "decode"
    if timeline:
        out().print(chart.timeline(runs[-1]))
    elif over_time:
        out().print(chart.over_time(runs, metric))
    else:
        out().print(chart.side_by_side(runs, metric))
        first, latest = (f"{run.time.astimezone():%Y-%m-%d %H:%M}" for run in (runs[0], runs[-1]))
        click.secho(f"\nMedians, {first} to {latest}. See also --over-time.", dim=True)
