"""SysId's four tests on WPILib's own simulations, logged by its own writer or as AdvantageScope exports."""

from math import pi

import numpy as np
from wpilib.simulation import ElevatorSim, SingleJointedArmSim
from wpimath.system.plant import DCMotor
from wpiutil import DataLogWriter
from wpiutil.log import BooleanLogEntry, DoubleArrayLogEntry, DoubleLogEntry, StringLogEntry

G = 9.8  # as the simulations have it
PERIOD = 0.02


class Mechanism:
    """`gains` are kG, kV and kA in closed form; `rows` are the time, state, volts, position and velocity."""

    def __init__(self, motor, ratio, inertia, weight):
        per_volt = ratio * motor.Kt / motor.R
        self.gains = {"kG": weight / per_volt, "kV": ratio / motor.Kv, "kA": inertia / per_volt}

    def sysid(self, friction=0.0, late=False, noise=0.0, seed=0, steps=1):
        """`friction` is kS. A voltage is logged as it is set, or if `late`, as read back a cycle later."""
        rng, rows, t = np.random.default_rng(seed), [], 5.0
        low, high = self.travel
        step = self.gains["kG"] + friction + self.gains["kV"] * (high - low) / 1.5
        for kind, rate, start in (("quasistatic", step / 4, 0.0), ("dynamic", 0.0, step)):
            for way, sign in (("forward", 1), ("reverse", -1)):
                self.sim.setState(low if sign > 0 else high - 0.05 * (high - low), 0)
                before = 0.0
                for k in range(600):
                    volts = float(np.clip(sign * (start + rate * k * PERIOD), -12, 12))
                    q, qd = self.sim.getOutput(0), self.sim.getOutput(1)
                    seen = np.array([q, qd]) + noise * rng.normal(size=2) * [0.05, 1]
                    rows.append((round(t, 6), f"{kind}-{way}", before if late else volts, *seen.tolist()))
                    t, before = t + PERIOD, volts
                    if sign * (q - (low + high) / 2) > 0.45 * (high - low):
                        break
                    self._advance(volts, friction, 20 if friction else steps)
                rows.append((round(t, 6), "none", None, None, None))
                t += 2.0
        return rows

    def _advance(self, volts, friction, count):
        """The simulations have no friction, so it is taken off the voltage in short steps."""
        for _ in range(count):
            speed = self.sim.getOutput(1)
            self.sim.setInput(
                0, volts - friction * np.clip(speed * self.gains["kA"] / 1e-3 / (friction or 1), -1, 1)
            )
            self.sim.update(PERIOD / count)


def elevator(motor="NEO", motors=2, gearing=6.0, mass=12.0, radius=0.0254):
    motor_model = getattr(DCMotor, motor)(motors)
    made = Mechanism(motor_model, gearing / radius, mass, mass * G)
    made.sim, made.travel = ElevatorSim(motor_model, gearing, mass, radius, 0, 1.5, True, 0), (0, 1.5)
    made.keys = [f"motor={motor}", f"motors={motors}", f"gearing={gearing}", f"drum_radius={radius}"]
    return made


def arm(motor="NEO", motors=1, gearing=50.0, mass=5.0, length=0.7):
    motor_model, inertia = getattr(DCMotor, motor)(motors), mass * length**2 / 3
    made = Mechanism(motor_model, gearing, inertia, mass * G * length / 2)
    made.travel = (-pi / 3, 0.7 * pi)
    made.sim = SingleJointedArmSim(motor_model, gearing, inertia, length, *made.travel, True, 0)
    made.keys = [f"motor={motor}", f"motors={motors}", f"gearing={gearing}"]
    return made


def sysid_entries(rows, unit="Meter", per_unit=1.0, name="left-lift"):
    """By name, the metadata and the samples, a little apart within each cycle as on a robot."""
    data = [row for row in rows if row[2] is not None]
    return {
        f"voltage-{name}": ("Volt", [(row[0], row[2]) for row in data]),
        f"position-{name}": (unit, [(row[0] + 2e-5, row[3] / per_unit) for row in data]),
        f"velocity-{name}": (f"{unit} per Second", [(row[0] + 4e-5, row[4] / per_unit) for row in data]),
        f"sysid-test-state-{name.partition('-')[2]}": ("", [(row[0] + 9e-5, row[1]) for row in rows]),
    }


def in_order(entries):
    samples = ((round(t, 6), name, value) for name, (_, each) in entries.items() for t, value in each)
    return sorted(samples, key=lambda sample: sample[0])


def write_wpilog(path, entries):
    kinds = {str: StringLogEntry, float: DoubleLogEntry, bool: BooleanLogEntry, list: DoubleArrayLogEntry}
    log = DataLogWriter(str(path))
    made = {name: kinds[type(each[0][1])](log, name, unit, 1) for name, (unit, each) in entries.items()}
    for count, (t, name, value) in enumerate(in_order(entries)):
        made[name].append(value, round(t * 1e6))
        if count % 1000 == 0:
            log.flush()
    log.flush()
    log.stop()
    return path


def _cell(value):
    text = f'"{value}"' if isinstance(value, str) else str(value).lower()
    return text.replace(",", ";")


def write_export(path, entries, layout):
    """As AdvantageScope does: changes only, no units, and no last line end."""
    held, changes = dict.fromkeys(entries, "null"), []
    for t, name, value in in_order(entries):
        if held[name] != _cell(value):
            held[name] = _cell(value)
            changes.append((t, name, held.copy()))
    if layout == "list":
        rows = [["Timestamp", "Key", "Value"], *([t, name, now[name]] for t, name, now in changes)]
    else:
        rows = [["Timestamp", *entries], *({t: [t, *now.values()] for t, _, now in changes}.values())]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path
