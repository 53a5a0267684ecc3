import pytest

from workbench.findings import Severity
from workbench.inventory.facts import Fact, Facts
from workbench.planning.models import check_memory

GB = 10**9


@pytest.mark.parametrize(
    ("os", "weights", "cache", "severity", "advice"),
    [
        ("android", 3, 0.5, None, ""),
        ("android", 5, 0.5, Severity.WARNING, "Close other apps"),
        ("android", 6.5, 1, Severity.ERROR, "shorter context"),
        ("android", 7.5, 0, Severity.ERROR, "smaller model"),
        ("linux", 7.5, 0, Severity.WARNING, "Close other apps"),
        ("linux", 9, 0, Severity.ERROR, "smaller model"),
    ],
)
def test_only_what_cannot_fit_with_every_app_closed_is_refused(os, weights, cache, severity, advice):
    facts = Facts(os=Fact(os, "test"), memory_total=Fact(8 * GB, "test"), memory_available=Fact(4 * GB, "test"))
    findings = check_memory(int(weights * GB), int(cache * GB), facts)
    assert [(each.severity, advice in each.fix) for each in findings] == ([(severity, True)] if severity else [])
