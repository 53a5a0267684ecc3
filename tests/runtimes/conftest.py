import pytest

from workbench.simulator.hub import SimulatedHub
from workbench.simulator.kit import practice_kit, practice_setups


@pytest.fixture
def hub():
    return SimulatedHub(paced=False)


@pytest.fixture
def phone(hub):
    return hub.open("simulated-phone")


@pytest.fixture
def setups():
    return practice_setups()


@pytest.fixture
def kit():
    return practice_kit()
