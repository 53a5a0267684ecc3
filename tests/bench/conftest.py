import pytest

from workbench.simulator.device import SimulatedDevice


@pytest.fixture
def as_if_real(monkeypatch):
    """Pass the simulated devices off as real, so that their made-up speeds count."""
    monkeypatch.setattr(SimulatedDevice, "simulated", False)
