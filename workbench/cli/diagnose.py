"""`workbench diagnose`"""

from pathlib import Path

import click

from workbench.cli.help import Command
from workbench.cli.options import global_options, json_option, open_session, saved_names
from workbench.cli.output import emit_json, exit_for, progress, show_findings
from workbench.diagnosis.context import Setting
from workbench.diagnosis.engine import diagnose_files
from workbench.findings import Finding, settle
from workbench.job import Job
from workbench.text import sanitize


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--skel",
    "skel_paths",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The skel that crashed, built with -g, for source lines.",
)
@click.option(
    "--setup", metavar="NAME", shell_complete=saved_names, help="Where the log cannot tell, check this saved setup."
)
@click.option("--on-device", metavar="DIR", help="Where the log cannot tell, check this folder on the device.")
@click.option(
    "--setting",
    type=click.Choice(Setting, case_sensitive=False),
    help="Where the program ran, if the log does not show it. The fix depends on it.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show the lines that follow from each cause.")
@json_option
@global_options
def diagnose(
    files: tuple[str, ...],
    skel_paths: tuple[Path, ...],
    setup: str | None,
    on_device: str | None,
    setting: Setting | None,
    verbose: bool,
    as_json: bool,
    **_: object,
) -> None:
    """Find the causes in a saved log. FILE may be compressed, a zip (`adb bugreport`), a tar, or - for stdin.

    Give a program's own output and the logcat of the same run together: logcat often has the reason.
    """
    with progress() as job:
        diagnosis = diagnose_files(files, skel_paths, job, setting)
        findings = diagnosis.findings
        if (setup or on_device) and any(finding.candidates for finding in findings):
            findings = settle(findings, _check(setup, on_device, job))
    if as_json:
        emit_json({"failed": diagnosis.failed, "findings": findings})
    elif not findings and diagnosis.failed is False:
        click.echo("No known cause of failure in this log, and it shows a run that ended normally.")
    elif not findings:
        click.echo("No known cause, and no fatal line, in this log. It does not show whether the run was healthy.")
    else:
        for finding in findings:
            show_findings([finding])
            if verbose and finding.consequences:
                click.secho("".join(f"           {sanitize(line)}\n" for line in finding.consequences), dim=True)
    exit_for(findings)


def _check(setup: str | None, folder: str | None, job: Job) -> list[Finding]:
    from workbench.doctor import check as doctor

    session = open_session(click.get_current_context())
    if setup:
        saved = session.setup(setup)  # Before the device, which a practice setup chooses.
        return list(doctor.check(session.device(), saved, job).findings)
    assert folder
    return list(doctor.audit(session.device(), folder, job).findings)
