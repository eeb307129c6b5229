"""A whole `measure`: checks what is asked, runs the test, and writes the report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from armbridge.config.load import load_arm
from armbridge.config.quantities import quantity
from armbridge.config.runnable import runnable
from armbridge.outputs import refuse_overwrite, write_text
from armbridge.runtime.backends import choose_clock
from armbridge.runtime.controllers import make_controller, parse_settings
from armbridge.workflows.measure.backlash import measure_backlash
from armbridge.workflows.measure.bench import Setup
from armbridge.workflows.measure.friction import measure_friction
from armbridge.workflows.measure.response import measure_chirp, measure_step
from armbridge.workflows.measure.result import Measurement
from armbridge_urdf.errors import InputError, refuse_unknown

TESTS = {
    "step": measure_step,
    "chirp": measure_chirp,
    "friction": measure_friction,
    "backlash": measure_backlash,
}


def measure(
    arm: Any,
    joint: str,
    test: str,
    *,
    amplitude: str | None = None,
    report: Path | None = None,
    **opening: Any,
) -> Measurement:
    """`opening` is the rest of a `Setup`. What can be refused is refused before the bus is opened."""
    refuse_unknown("test", [test], TESTS)
    arm = runnable(load_arm(arm))
    arm.description.refuse_undriven([joint], "--joint")
    setup = Setup(arm=arm, joint=arm.joint_names.index(joint), **opening)
    choose_clock(setup.backend, setup.clock)
    if amplitude is not None:
        if not (size := quantity(amplitude, setup.unit) or 0.0) > 0:
            raise InputError(
                f"--amplitude {amplitude}: give a size above 0, in {setup.unit} or with its unit"
            )
        setup = replace(setup, amplitude=size)
    make_controller("impedance", arm, parse_settings(setup.settings, arm))
    for path, suffix in ((report, ".html"), (setup.log, ".mcap"), (setup.second_log, ".mcap")):
        if path:
            refuse_overwrite(path, setup.force, suffix=suffix)
    result = TESTS[test](setup)
    if report:
        write_text(report, result.as_page(), force=setup.force)
    return result
