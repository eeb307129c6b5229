"""A slice of `benchmarks/constants.py`, in a process of its own since it forks."""

import subprocess
import sys

from benchmarks.constants import ROOT


def campaign(program):
    command = [sys.executable, "-c", f"from benchmarks.constants import *; {program}"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300).stdout


def test_a_wrong_velocity_unit_fails_a_test_in_the_driver_and_in_the_emulator():
    assert "dynamixel: 2 of 2 changes failed a test" in campaign("main(['RAD_PER_S_PER_COUNT: 0.229'])")


def test_a_change_that_no_test_sees_is_listed():
    unseen = "FAMILIES['native'] = FAMILIES['native']._replace(ours=())"
    assert "UNNOTICED armbridge_protocol.native" in campaign(f"{unseen}; main(['_LONGEST_ESCAPED'])")
