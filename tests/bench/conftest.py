import pytest

from workbench.simulator.device import PracticeDevice


@pytest.fixture
def as_if_real(monkeypatch):
    """Pass the practice devices off as real, so that their made-up speeds count."""
    monkeypatch.setattr(PracticeDevice, "simulated", False)
