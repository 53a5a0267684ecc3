"""`workbench explain`"""

import shutil
import textwrap

import click

from workbench.cli.help import Command
from workbench.cli.options import json_option
from workbench.cli.output import emit_json
from workbench.diagnosis import codes, glossary
from workbench.diagnosis.advice import all_advice
from workbench.diagnosis.catalogue import Cause, areas, causes
from workbench.text import sanitize

_MOST_SHOWN = 3


def _complete(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in (*causes(), *codes.names()) if name.startswith(typed)]


# A signed code such as -2147482611 looks like an option.
@click.command(context_settings={"ignore_unknown_options": True}, cls=Command)
@click.argument("words", nargs=-1, metavar="[CODE, CAUSE OR WORDS]", shell_complete=_complete)
@json_option
def explain(words: tuple[str, ...], as_json: bool) -> None:
    """What an error code, a cause or a symptom means: 0x80000406, 1008, AEE_ERPC, dsp-crash, fp8, gibberish.

    With no argument, lists the causes.
    """
    found_codes, found_causes = glossary.look_up(" ".join(words)) if words else ([], list(causes().values()))
    if as_json:
        emit_json(
            {
                "codes": [_fields(code, "family name meaning on_dsp forms causes") for code in found_codes],
                "causes": [
                    _fields(cause, "id severity title explanation fix candidates check stage")
                    | {"advice": all_advice(cause.id)}
                    for cause in found_causes
                ],
            }
        )
    elif not words:
        _list_causes()
    else:
        for code in found_codes:
            _show_code(code)
        for cause in found_causes[:_MOST_SHOWN]:
            _show_cause(cause)
        _row("see also", ", ".join(cause.id for cause in found_causes[_MOST_SHOWN:]))


def _fields(value: object, names: str) -> dict[str, object]:
    return {name: getattr(value, name) for name in names.split()}


def _list_causes() -> None:
    width = max(map(len, causes()))
    for area in areas():
        click.secho(area.name, bold=True)
        for cause in area.causes:
            click.echo(f"  {cause.id:{width}}  {cause.title}")
        click.echo()


def _show_code(code: codes.Code) -> None:
    origin = "FastRPC, raised on the DSP" if code.on_dsp else code.family
    click.echo(f"{click.style(code.name, bold=True)}  {click.style(' = '.join(code.forms), dim=True)}  ({origin})")
    _row("means", code.meaning)
    for index, cause in enumerate(code.causes):
        _row("" if index else "look at", f"{cause}: {causes()[cause].title}")
    click.echo()


def _show_cause(cause: Cause) -> None:
    click.echo(f"{click.style(cause.title, bold=True)}  {click.style(f'[{cause.id}]', dim=True)}")
    _row("why", cause.explanation)
    for index, line in enumerate(glossary.samples(cause)):
        _row("" if index else "in logs", sanitize(line))
    _row("may be", ", ".join(cause.candidates))
    _row("check", cause.check)
    _row("fix", cause.fix)
    for sentence in all_advice(cause.id):
        _row("", sentence)
    click.echo()


def _row(label: str, text: str) -> None:
    width = max(min(shutil.get_terminal_size().columns, 110) - 12, 30)
    for index, line in enumerate(textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)):
        click.echo(f"  {click.style(('' if index else label).ljust(8), dim=True)} {line}")
