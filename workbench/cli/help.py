"""The layout of a command's --help."""

import re

import click

from workbench.cli.options import DEVICE_PARAMS, SETUP_PARAMS

_RANGE = re.compile(r"\s*\[[\d.<=]*x[\d.<>=]+\]$")
"""click's note of a number's limits. The error for a bad number gives them."""


class Command(click.Command):
    """Lists a command's own options first, then the setup's and the device's, which many commands share."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Setup": [], "Device": []}
        takes_setup = {param.name for param in self.params} >= SETUP_PARAMS
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                is_setup = takes_setup and param.name in SETUP_PARAMS
                title = "Setup" if is_setup else "Device" if param.name in DEVICE_PARAMS else "Options"
                sections[title].append((record[0], _RANGE.sub("", record[1])))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=22)
