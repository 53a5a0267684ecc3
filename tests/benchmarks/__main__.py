"""`uv run python -m tests.benchmarks [SUBJECT]...` prints each figure beside its peer's, as a Markdown table."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
SUBJECTS = sorted(path.stem for path in HERE.glob("[a-z]*.py") if "\ndef rows(" in path.read_text())


def figure(value, unit):
    return "" if value is None else f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row):
    times = "" if row.ratio is None else "×"
    bound = f"≥ {row.at_least:g}" if row.at_least is not None else f"≤ {row.at_most:g}" if row.at_most else ""
    cells = (
        row.work,
        figure(row.ours, row.unit),
        f"{row.peer}: {figure(row.theirs, row.unit)}" if row.peer else "",
        "" if row.ratio is None else f"{row.ratio:.2f}×",
        f"{bound}{times or ' ' + row.unit}" if bound else "",
        {True: "met", False: "**missed**", None: ""}[row.met],
    )
    return f"| {' | '.join(cells)} |"


def main():
    print("| Work | Workbench | Against | Ratio | Target | |\n|---|---|---|---|---|---|")
    missed = False
    # Commands are timed as installed, with their bytecode cached.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for subject in sys.argv[1:] or SUBJECTS:
        with tempfile.TemporaryDirectory() as home:
            os.environ["WORKBENCH_HOME"] = home
            for row in import_module(f"tests.benchmarks.{subject}").rows():
                print(line(row), flush=True)
                missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
