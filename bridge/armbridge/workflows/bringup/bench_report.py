"""What a bug report from a real bench needs, from a scan. It holds no serial number of a USB device."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.hardware import registry
from armbridge.logs.ticks import EFFORT, QD, TEMPERATURE, VOLTAGE, Q
from armbridge.outputs import write_text
from armbridge.workflows.bringup.ports import list_ports, port_details
from armbridge.workflows.bringup.scan import Scan
from armbridge.workflows.results import jsonable
from armbridge_controllers.arrays import Array

_PACKAGES = ("armbridge", "pyserial", "python-can")
_READINGS = {"position": Q, "velocity": QD, "torque": EFFORT, "temperature": TEMPERATURE, "voltage": VOLTAGE}


def write_report(path: Path, port: str | None, result: Scan, notes: list[str], *, force: bool) -> None:
    """As JSON. Without a `port` it says only what this machine has."""
    report: dict[str, Any] = {
        "system": platform.platform(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "drivers": registry.names(),
        "ports": [asdict(each) | port_details(each.port) for each in list_ports()],
    }
    if port is not None:
        report |= {
            "port": port,
            "adapter": {"kind": result.adapter} | port_details(port),
            "tried": result.attempts,
            "driver": result.family and result.family.name,
            "servos": [
                bitrates.describe(servo) | {"registers": result.registers.get((bitrates, servo.id))}
                for bitrates, group in result.servos.items()
                for servo in group
            ],
            "rate": result.rate,
            "timings": _timings(result.read_times),
            "errors": result.errors,
            "readings": {each: _spread(np.array(values)) for each, values in result.readings.items()},
            "notes": notes,
        }
    write_text(path, json.dumps(jsonable(report), indent=2) + "\n", force=force)


def _timings(seconds: list[float]) -> dict[str, float] | None:
    """Of a read of every servo."""
    if not seconds:
        return None
    milliseconds = np.percentile(1e3 * np.array(seconds), [0, 50, 99, 100]).round(3)
    return {"reads": len(seconds)} | dict(
        zip(("least_ms", "median_ms", "p99_ms", "most_ms"), milliseconds, strict=True)
    )


def _spread(samples: Array) -> dict[str, list[float]]:
    """The least, median and greatest of what one servo measured, in SI: noise and spikes show in them."""
    rows = {name: samples[:, row][np.isfinite(samples[:, row])] for name, row in _READINGS.items()}
    return {name: np.percentile(x, [0, 50, 100]).round(5).tolist() for name, x in rows.items() if len(x)}
