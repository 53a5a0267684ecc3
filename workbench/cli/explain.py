import shutil
import textwrap

import click

from workbench.cli.options import json_option
from workbench.cli.output import emit_json
from workbench.diagnosis import codes
from workbench.diagnosis.catalogue import Cause, areas, causes
from workbench.errors import BadInput
from workbench.text import nearest


def _complete(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in (*causes(), *codes.names()) if name.startswith(typed)]


# A signed code such as -2147482611 looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("word", required=False, metavar="[CODE-OR-CAUSE]", shell_complete=_complete)
@json_option
def explain(word: str | None, as_json: bool) -> None:
    """What an error code or a cause means: 0x80000406, -2147482611, 1008, AEE_ERPC, dsp-crash.

    With no argument, lists the causes.
    """
    found_codes, found_causes = _look_up(word)
    if as_json:
        emit_json(
            {
                "codes": [_fields(code, "family name meaning on_dsp forms causes") for code in found_codes],
                "causes": [
                    _fields(cause, "id severity title explanation fix candidates check") for cause in found_causes
                ],
            }
        )
    elif word is None:
        _list_causes()
    else:
        for code in found_codes:
            _show_code(code)
        for cause in found_causes:
            _show_cause(cause)


def _look_up(word: str | None) -> tuple[list[codes.Code], list[Cause]]:
    if word is None:
        return [], list(causes().values())
    word = word.strip(" \t\r\n,.:;()[]`'\"")
    if cause := causes().get(word.lower().replace("_", "-").replace(" ", "-")):
        return [], [cause]
    if found := codes.look_up(word):
        return found, []
    if word.lstrip("-")[:1].isdigit():
        raise BadInput(
            f"{word} is not a FastRPC or QNN error code that Workbench knows",
            "Try `workbench diagnose` on the whole log.",
        )
    choices = [name.lower() for name in codes.names()] if "_" in word else causes()
    guess = nearest(word, choices)
    raise BadInput(
        f"There is no cause or error code {word!r}",
        guess if guess.startswith("Did") else "`workbench explain` lists the causes.",
    )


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
    for index, rule in enumerate((cause.evidence + cause.symptom)[:3]):
        _row("" if index else "in logs", rule.samples[0])
    _row("may be", ", ".join(cause.candidates))
    _row("check", cause.check)
    _row("fix", cause.fix)


def _row(label: str, text: str) -> None:
    width = max(min(shutil.get_terminal_size().columns, 110) - 12, 30)
    for index, line in enumerate(textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)):
        click.echo(f"  {click.style(('' if index else label).ljust(8), dim=True)} {line}")
