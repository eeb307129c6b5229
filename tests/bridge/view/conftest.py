import pytest

from armbridge.config.load import load_arm


@pytest.fixture(scope="session")
def arm():
    return load_arm("bench4")
