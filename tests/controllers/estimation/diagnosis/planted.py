"""Runs of bench4's bare URDF, made with Pinocchio, for tests to plant faults in."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from benchmarks.planted_arms import Robot, Run, waves

URDF = Path(str(files("armbridge_urdf") / "arms" / "bench4.urdf"))
BASE, SHOULDER, ELBOW, WRIST = range(4)


def robot():
    return Robot(URDF, 4)


@cache
def motion():
    """q, qd and qdd over 8 s."""
    return waves(robot(), np.random.default_rng(3), 8.0)


@cache
def _healthy():
    return robot().torques(*motion())


def run_of(real=None):
    """The motion and the torques that it takes of `real`, by default a healthy arm. Arrays are copies."""
    effort = _healthy().copy() if real is None else real.torques(*motion())
    return Run(robot().names, {"position": motion()[0].copy(), "effort": effort})


def saved(run, folder, **sampling):
    return run.write(folder / "run.csv", np.random.default_rng(0), **({"rate": 200} | sampling))


def compared(run, folder, arm=URDF, **sampling):
    return compare(read_log(saved(run, folder, **sampling), arm))


def named(comparison):
    return [(finding.cause, finding.joint) for finding in comparison.findings]
