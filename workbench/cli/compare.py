"""`workbench compare`"""

import click

from workbench.bench import export, views
from workbench.bench.compare import compare_named
from workbench.cli.help import Command
from workbench.cli.history import load_runs
from workbench.cli.options import json_option
from workbench.cli.output import emit_json, only_flag, out


@click.command(cls=Command)
@click.argument("names", nargs=-1, metavar="[BEFORE AFTER | SETUP]")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@json_option
def compare(names: tuple[str, ...], markdown: bool, as_json: bool) -> None:
    """Did a change make it faster? Gives each figure's ratio, its 95% interval and a verdict.

    BEFORE and AFTER are each a label from `bench --label`, a setup, or a file from `bench --json`. With neither,
    the last two different builds of a setup are compared.
    """
    if len(names) > 2:
        raise click.UsageError("Give two names at most: before, and after.")
    form = only_flag(json=as_json, markdown=markdown)
    comparisons = compare_named(names, load_runs())
    if form == "json":
        records = [export.comparison_json(each) for each in comparisons]
        emit_json(records if len(records) > 1 else records[0])
    elif form == "markdown":
        click.echo("\n".join(map(export.comparison_markdown, comparisons)), nl=False)
    else:
        out().print(views.comparisons_view(comparisons))
