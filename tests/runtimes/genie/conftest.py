import pytest

from workbench.simulator.kit import write_genie_bundle


@pytest.fixture
def bundle(tmp_path):
    """A sound bundle for the SA8295."""
    return write_genie_bundle(tmp_path / "bundle", 68, 39)
