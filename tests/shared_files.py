"""Other people's robots and logs, which are kept beside the checkout and never in it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    """The path of a shared file. Skips the calling test if it is not there."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"third-party file {relative} is not in ../shared")
    return path
