import pytest

from armbridge.arm.load import load_arm
from armbridge.planning.workspace import Workspace


@pytest.fixture(scope="session")
def elevator():
    with Workspace(load_arm("elevator")) as workspace:
        yield workspace
