"""One answer that the user asked for: generated, checked if they wish, and kept in the history."""

from dataclasses import replace
from importlib import import_module

from workbench.device.protocol import Device
from workbench.findings import worst_first
from workbench.job import Job, in_background
from workbench.running.generate import generate, known_answer_check
from workbench.runtimes.events import Event, Listener, Outcome, Started, ignore
from workbench.setups.setup import Setup


def generate_and_record(
    device: Device,
    setup: Setup,
    prompt: str,
    job: Job,
    listener: Listener = ignore,
    *,
    force: bool = False,
    check: bool = False,
    raw: bool = False,
) -> Outcome:
    """Generate an answer and keep its figures. With `check`, the findings of a known-answer check are added."""

    def listen(event: Event) -> None:
        if isinstance(event, Started):  # The history is slow to import, and this computer now only waits.
            in_background(lambda: import_module("workbench.bench.history"))
        listener(event)

    outcome = generate(device, setup, prompt, job, listen, force, raw)
    if check and outcome.ok:
        doubts = known_answer_check(device, setup, job, force=force)
        causes = {doubt.cause for doubt in doubts}
        others = [finding for finding in outcome.findings if finding.cause not in causes]
        outcome = replace(outcome, findings=tuple(worst_first([*doubts, *others])))
    from workbench.bench import history

    history.record(outcome)
    return outcome
