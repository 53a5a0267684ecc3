import pytest

from workbench.simulator.kit import make_kit


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    return make_kit(tmp_path_factory.mktemp("kit"))
