"""A report as one self-contained HTML page, or as Markdown for an issue tracker."""

import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import jinja2
from markupsafe import Markup, escape

from workbench import storage
from workbench.device.protocol import Device
from workbench.diagnosis.catalogue import causes
from workbench.errors import BadInput
from workbench.findings import Finding
from workbench.inventory import describe
from workbench.job import Job
from workbench.report.contents import Report, gather
from workbench.report.privacy import Redactor, hide_settings, serials_of
from workbench.runtimes.registry import verdicts
from workbench.secrets import shown_argument, shown_value
from workbench.setups.setup import Setup
from workbench.text import counted, sanitize, size

Format = Literal["html", "md"]
_FORMATS: dict[str, Format] = {".html": "html", ".htm": "html", ".md": "md", ".markdown": "md", ".txt": "md"}


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(f"Cannot tell what kind of report {path.name} should be", "End its name in .html or .md.")
    return _FORMATS[path.suffix.lower()]


def make_report(
    kind: Format,
    device: Device | None,
    job: Job,
    *,
    setup: Setup | None = None,
    logs: Sequence[Path | str] = (),
    last_run: Sequence[Finding] = (),
    private: bool = False,
) -> str:
    """Return a report's text. `private` keeps serial numbers, home folders, prompts and possible secrets."""
    report = gather(device, job, setup, logs, last_run)
    if private:
        return render(report, kind, None)
    serials = serials_of(device, job) if device else ()
    return render(report, kind, Redactor(serials, setup.prompts if setup else (), Path.home(), _values(setup)))


def write_report(
    path: Path, device: Device | None, job: Job, *, setup: Setup | None = None, last_run: Sequence[Finding] = ()
) -> None:
    """Write a report in the format that the file's extension names."""
    storage.write_whole(path, make_report(format_of(path), device, job, setup=setup, last_run=last_run).encode())


def render(report: Report, kind: Format, redactor: Redactor | None) -> str:
    """Every value that a template prints is cleaned, redacted and escaped on its way out."""

    def clean(value: object) -> str:
        return redactor(sanitize(str(value))) if redactor else sanitize(str(value))

    def finalize(value: object) -> str:
        if isinstance(value, Markup):
            return value
        return clean(value) if kind == "html" else describe.markdown_text(clean(value))

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(storage.asset("report")),
        autoescape=kind == "html",
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters: dict[str, Callable[..., object]] = {
        "size": size,
        "counted": counted,
        "shareable": lambda finding: _shareable(finding, redactor) if redactor else finding,
        "prose": lambda text: Markup(_with_code_spans(clean(text), kind)),
        "code_block": lambda lines: Markup(_fenced("\n".join(map(clean, lines)))),
        "device_tables": lambda found: Markup(clean(describe.markdown(found, verdicts(found.facts).values()))),
    }
    templates.filters.update(filters)
    return templates.get_template(f"report.{kind}").render(
        report=report,
        describe=describe,
        verdicts=verdicts,
        redacted=redactor is not None,
        made=f"Workbench {version('hexagon-workbench')} on {platform.system()}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _values(setup: Setup | None) -> list[str]:
    """Return the setup's variables' values and arguments that are not known to be harmless."""
    if not setup:
        return []
    values = [value for name, value in setup.env.items() if shown_value(name, value) != value]
    words = [word for word in setup.args if shown_argument(word) != word]
    return [*values, *words, *(word.partition("=")[2] for word in words)]


def _shareable(finding: Finding, redactor: Redactor) -> Finding:
    """Return a finding without what it may have quoted of a secret or a prompt."""
    if finding.cause == "garbled-output":
        # A model's output often repeats its prompt, and the headline may quote it.
        return replace(finding, title=causes()[finding.cause].title, evidence=())

    def hidden(line: str) -> str:
        return hide_settings(redactor(sanitize(line)))

    return replace(
        finding,
        title=hidden(finding.title),
        evidence=tuple(map(hidden, finding.evidence)),
        consequences=tuple(map(hidden, finding.consequences)),
    )


def _with_code_spans(text: str, kind: Format) -> str:
    """Advice marks its commands with backticks."""
    span = r"`([^`\n]+)`"
    if kind == "html":
        return re.sub(span, r"<code>\1</code>", str(escape(text)))
    parts = enumerate(re.split(span, text))
    return "".join(f"`{part}`" if index % 2 else describe.markdown_text(part) for index, part in parts)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
