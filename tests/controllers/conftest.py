import pytest

from armbridge.config.load import load_arm
from armbridge.runtime.planning.workspace import Workspace


@pytest.fixture(scope="session")
def elevator():
    return Workspace(load_arm("elevator"))
