"""Held-out torque error of `armbridge identify`, with its defaults, on three recordings of real arms.

    python -m benchmarks.recordings [FOLDER]

FOLDER holds the recordings and their `baseline.py`, whose splits and filtered signals are what is scored.
Only the training part of each reaches the command.
"""

import io
import json
import runpy
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import tomlkit

from armbridge import load_model
from armbridge.cli.app import run

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "logs"


@dataclass(frozen=True)
class Case:
    """`held_out` has q, v, a and tau. With no `required` error, the URDF's must be met, with a warning."""

    name: str
    arm: dict[str, Any]
    logs: list[Path]
    options: list[str]
    held_out: Any
    required: float | None


@dataclass(frozen=True)
class Score:
    published: float
    fitted: float
    warnings: list[str]
    met: bool


def cases(folder: Path) -> Iterator[Case]:
    baseline = SimpleNamespace(**runpy.run_path(str(folder / "baseline.py")))
    yield _staubli(folder / "staubli_tx40", baseline)
    yield _pendulum(folder / "dfki_double_pendulum", baseline)
    yield _kinova(folder / "kinova_gen3", baseline)


def _staubli(folder: Path, baseline: Any) -> Case:
    ratios, shift, rate, step, trim = (
        [32, 32, 45, -48, 45, 32],
        np.array([0, -1, 1, 0, 0, 0]) * np.pi / 2,
        5000,
        25,
        0.1,
    )
    gears = np.diag(ratios).astype(float)
    gears[5, 4] = 32
    angles, torques = (
        baseline.read(folder / name)[:37_500] for name in ("pos_read_data.csv", "curr_data.csv")
    )
    q = np.linalg.solve(gears, angles.T).T + shift
    training, held_out = baseline.split(
        baseline.prepare(np.arange(len(q)) / rate, q, torques @ gears, rate, 20, step, trim)
    )
    joints: dict[str, Any] = {
        f"joint_{k}": {"gear": abs(ratio), "sign": int(np.sign(ratio)), "zero": float(zero)}
        for k, (ratio, zero) in enumerate(zip(ratios, -gears @ shift, strict=True), start=1)
    }
    joints["joint_6"]["coupling"] = {"joint_5": 32}
    columns = {"position": "Joint_{n}", "effort": "Joint_{n}", "effort_file": "curr_data.csv"}
    arm = {
        "urdf": str(folder / "tx40_mdh_modified.urdf"),
        "joints": joints,
        "import": columns | {"period": 1 / rate, "motor_side": True},
    }
    last = trim + (len(training) - 1) * step / rate
    return Case("Staubli TX40", arm, [folder / "pos_read_data.csv"], ["--to", str(last)], held_out, 1.25)


def _pendulum(folder: Path, baseline: Any) -> Case:
    table = np.genfromtxt(folder / "trajectory_11.csv", delimiter=",", names=True)
    q, tau = (np.column_stack([table[f"{name}1"], table[f"{name}2"]]) for name in ("pos_meas", "tau_meas"))
    arm = {
        "urdf": str(folder / "double_pendulum.urdf"),
        "import": {"position": "pos_meas{n}", "effort": "tau_meas{n}"},
    }
    logs = [folder / "trajectory_00.csv", folder / "trajectory_01.csv"]
    return Case(
        "DFKI double pendulum", arm, logs, [], baseline.prepare(table["time"], q, tau, 500, 10, 2, 0.2), 0.28
    )


def _kinova(folder: Path, baseline: Any) -> Case:
    table, urdf = baseline.read(folder / "opti_traj_testing2.csv"), folder / "gen3_2f85.urdf"
    held_out = baseline.prepare(table[:, 0] / 1000, table[:, 1:8], table[:, 22:29], 1000, 10, 5, 0.1)
    arm = {
        "urdf": str(urdf),
        "joints": {name: {"locked": 0} for name in load_model(urdf).joint_names[7:]},
        "import": {"time": "Time", "time_unit": "ms", "position": "Position{n}", "effort": "TorqueSm{n}"},
    }
    return Case("Kinova Gen3", arm, [folder / "opti_traj_testing1.csv"], [], held_out, None)


def score(case: Case, scratch: Path) -> Score:
    (given := scratch / "given.toml").write_text(tomlkit.dumps(case.arm), encoding="utf-8")
    arguments = [
        "identify",
        *map(str, case.logs),
        "--arm",
        str(given),
        "--out",
        str(scratch / "fit"),
        "--json",
    ]
    with redirect_stdout(out := io.StringIO()), redirect_stderr(errors := io.StringIO()):
        if run([*arguments, *case.options]):
            raise RuntimeError(errors.getvalue())
    warnings, held = json.loads(out.getvalue())["warnings"], case.held_out
    published, fitted = (
        float(np.sqrt(np.mean((torques(held.q, held.v, held.a) - held.tau) ** 2)))
        for torques in (
            load_model(given).inverse_dynamics,
            load_model(scratch / "fit/arm.toml").expected_effort,
        )
    )
    warned = any("Poor excitation" in warning for warning in warnings)
    return Score(
        published,
        fitted,
        warnings,
        fitted <= case.required if case.required else warned and fitted <= published,
    )


def main() -> int:
    status = 0
    print(f"{'pooled held-out RMSE, N m':30}{'URDF':>8}{'fitted':>8}  required")
    for case in cases(Path(sys.argv[1]).resolve() if sys.argv[1:] else DEFAULT_FOLDER):
        with TemporaryDirectory() as scratch:
            found = score(case, Path(scratch))
        outcome = "met" if found.met else "SHORT"
        required = case.required or "the URDF's, with a warning"
        print(f"{case.name:30}{found.published:8.3f}{found.fitted:8.3f}  {required}: {outcome}")
        for warning in found.warnings:
            print(f"    {warning}")
        status |= not found.met
    return status


if __name__ == "__main__":
    sys.exit(main())
