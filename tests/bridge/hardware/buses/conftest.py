import os
import tty
from contextlib import suppress

import pytest


@pytest.fixture
def pty():
    """The far end's descriptor, and the name of the port."""
    far, near = os.openpty()
    tty.setraw(near)
    name = os.ttyname(near)
    os.close(near)
    yield far, name
    with suppress(OSError):
        os.close(far)
