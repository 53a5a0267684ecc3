from dataclasses import replace

import pytest

from workbench.device.telemetry import Sample
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.present.comparison import conclusion, other_backends
from workbench.present.readiness import judge
from workbench.runtimes.events import Outcome
from workbench.simulator.hub import PracticeHub
from workbench.simulator.kit import practice_setups


def outcome(speed, cause=None, simulated=False):
    findings = (Finding(cause, Severity.WARNING, cause),) if cause else ()
    return Outcome(plan=None, simulated=simulated, decode_tps=speed, findings=findings)


@pytest.mark.parametrize(
    ("first", "second", "line"),
    [
        (outcome(10), outcome(25), "B is 2.5× as fast."),
        (outcome(10.2), outcome(10), "They are about as fast."),
        (outcome(10), outcome(None), "B gave no speed to compare."),
        (outcome(90, "garbled-output"), outcome(10), "A did not give a sound answer, so its speed does not count."),
        (outcome(9, "cpu-fallback"), outcome(10), "A ran on the CPU instead, so the speeds are not compared."),
        (outcome(10, simulated=True), outcome(25), "Simulated speeds are not compared."),
    ],
)
def test_a_ratio_needs_two_sound_measurements(first, second, line):
    assert conclusion("AB", [first, second]) == line


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (Sample(temperature=40, battery_percent=80, memory_available=10**9), [True, True, True]),
        (Sample(temperature=70, battery_percent=10, memory_available=10**8), [False, False, False]),
        (Sample(temperature=40, thermal_status=2), [False, None, None]),
        (Sample(), [None, None, None]),
    ],
)
def test_readiness_does_not_pass_what_it_could_not_read(sample, expected):
    assert [check.good for check in judge(outcome(None), sample)] == [True, *expected]


def test_a_placement_that_is_not_proved_is_not_called_a_fallback():
    unproved = replace(outcome(9), findings=(Finding("cpu-fallback", Severity.NOTE, "Not proved"),))
    assert conclusion("AB", [unproved, outcome(10)]).startswith("It is not proved where A ran")
    assert judge(unproved, Sample())[0].good is None


def test_only_a_backend_that_can_chat_is_offered_for_comparison():
    phone, setups = PracticeHub(paced=False).open("simulated-phone"), practice_setups()
    assert "CPU" in other_backends(phone, setups["phone"], Job())
    assert other_backends(phone, setups["phone-powerserve"], Job()) == {}
