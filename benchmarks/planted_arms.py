"""Logs of arms with a known fault, made with Pinocchio and nothing of armbridge's."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pinocchio as pin

STEP = 1e-3

# Slower than this, in rad/s, a joint counts as sticking.
_CREEP = 1e-3


class Robot:
    """A URDF's first `count` joints, with its own damping and friction. The rest are locked at zero."""

    def __init__(self, urdf: Path, count: int) -> None:
        root = ET.parse(urdf).getroot()
        links = {link.get("name") for link in root.findall("link")}
        for name in {joint.find("parent").get("link") for joint in root.findall("joint")} - links:
            ET.SubElement(root, "link", name=name)
        whole = pin.buildModelFromXML(ET.tostring(root, encoding="unicode"))
        locked = list(range(count + 1, whole.njoints))
        self.model = pin.buildReducedModel(whole, locked, pin.neutral(whole))
        self.names = list(self.model.names)[1:]
        self.coulomb, self.viscous = whole.friction[:count].copy(), whole.damping[:count].copy()
        joints = self.model.joints[1:]
        lower, upper = self.model.lowerPositionLimit, self.model.upperPositionLimit
        self.range = np.array(
            [(lower[j.idx_q], upper[j.idx_q]) if j.nq == 1 else (-3, 3) for j in joints]
        ).clip(-3, 3)
        self.mass = sum(inertia.mass for inertia in self.model.inertias[1:])

    def add_mass(self, body: int, mass: float, at: np.ndarray, radius: float = 0.0) -> None:
        """A ball on the link that joint number `body`, from 0, moves."""
        self.model.inertias[body + 1] += pin.Inertia(mass, at, 0.4 * mass * radius**2 * np.eye(3))

    def tilt(self, rpy) -> None:
        """Mounts the base at this roll, pitch and yaw."""
        self.model.gravity.linear = pin.rpy.rpyToMatrix(*rpy).T @ self.model.gravity.linear

    def levers(self, q: np.ndarray, link: str) -> np.ndarray:
        """(N, n, 3): the joint torques of a unit force on a link's origin, along each axis of the base."""
        model, data, zero = self.model, self.model.createData(), pin.neutral(self.model)
        frame, axes = model.getFrameId(link, pin.BODY), pin.LOCAL_WORLD_ALIGNED
        poses = (pin.integrate(model, zero, each) for each in q)
        return np.array([pin.computeFrameJacobian(model, data, pose, frame, axes)[:3].T for pose in poses])

    def torques(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        model, data, zero = self.model, self.model.createData(), pin.neutral(self.model)
        rigid = [
            pin.rnea(model, data, pin.integrate(model, zero, a), b, c).copy()
            for a, b, c in zip(q, qd, qdd, strict=True)
        ]
        return np.array(rigid) + self.coulomb * np.sign(qd) + self.viscous * qd

    def follow(
        self,
        target: np.ndarray,
        forward: np.ndarray,
        kp: np.ndarray,
        kd: np.ndarray,
        limit=np.inf,
        outside=None,
    ):
        """Positions and torques, a STEP apart, under `forward + kp (target - q) - kd qd`. Joints stick.

        `outside` (N, n) holds the torques of whatever else pushes the arm.
        """
        model, data, zero = self.model, self.model.createData(), pin.neutral(self.model)
        q, qd = target[0].copy(), (target[1] - target[0]) / STEP
        positions, torques = np.empty_like(target), np.empty_like(target)
        for row in range(len(target)):
            pose = pin.integrate(model, zero, q)
            inertia, bias = pin.crba(model, data, pose).copy(), pin.nonLinearEffects(model, data, pose, qd)
            bias = bias if outside is None else bias - outside[row]
            push = forward[row] + kp * (target[row] - q)
            clipped = np.abs(push - kd * qd) > limit
            push, damping = (
                np.where(clipped, np.clip(push - kd * qd, -limit, limit), push),
                np.where(clipped, 0.0, kd),
            )
            drag = damping + self.viscous + self.coulomb / np.maximum(np.abs(qd), _CREEP)
            qd = np.linalg.solve(inertia + STEP * np.diag(drag), inertia @ qd + STEP * (push - bias))
            positions[row], torques[row] = q, push - damping * qd
            q = q + STEP * qd
        return positions, torques

    def gains(self, q: np.ndarray, torques: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stiff enough to follow under these torques, and well damped."""
        pose = pin.integrate(self.model, pin.neutral(self.model), q)
        inertia = np.diag(pin.crba(self.model, self.model.createData(), pose))
        kp = np.maximum(400 * inertia, 20 * sizes(torques))
        return kp, np.maximum(2 * np.sqrt(kp * inertia), 0.02 * kp)


@dataclass(frozen=True)
class Run:
    """Signals (N, n) a STEP apart, by the suffix of their columns."""

    names: list[str]
    signals: dict[str, np.ndarray] = field(default_factory=dict)

    def changed(self, **signals: np.ndarray) -> "Run":
        return replace(self, signals=self.signals | signals)

    def write(
        self, path: Path, rng: np.random.Generator, *, rate=500, noise=0.01, bits=14, rows=None
    ) -> Path:
        """As a CSV, with encoder steps and with `noise` times each joint's size added to its effort."""
        step = 2 * np.pi / 2**bits
        q = self.signals["position"]
        signals = self.signals | {"position": np.round(q / step + rng.normal(0, 0.3, q.shape)) * step}
        if "effort" in signals:
            signals["effort"] = signals["effort"] + noise * sizes(signals["effort"]) * rng.normal(
                size=q.shape
            )
        rows = np.arange(0, len(q), round(1 / (rate * STEP))) if rows is None else rows
        header = ",".join(["time", *(f"{name}.{signal}" for signal in signals for name in self.names)])
        table = np.column_stack([rows * STEP, *(values[rows] for values in signals.values())])
        np.savetxt(path, table, fmt="%.9g", delimiter=",", header=header, comments="")
        return path


def sizes(torques: np.ndarray) -> np.ndarray:
    """Each joint's RMS torque, but no less than a fiftieth of the largest."""
    rms = np.sqrt(np.mean(torques**2, axis=0))
    return np.maximum(rms, rms.max() / 50)


def waves(
    robot: Robot, rng: np.random.Generator, seconds: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """q, qd and qdd of three sines a joint, inside its range."""
    n, width = len(robot.names), np.ptp(robot.range, axis=1)
    centre = robot.range.mean(axis=1) + width * rng.uniform(-0.15, 0.15, n)
    omega = 2 * np.pi * rng.uniform([[0.1], [0.3], [0.6]], [[0.3], [0.6], [1.1]], (3, n))
    size = np.minimum(0.3 * width, rng.uniform(0.5, 1.2)) * np.array([[0.6], [0.3], [0.1]])
    phase = omega * np.arange(0, seconds, STEP)[:, None, None] + rng.uniform(0, 2 * np.pi, (3, n))
    return (
        centre + (size * np.sin(phase)).sum(axis=1),
        (size * omega * np.cos(phase)).sum(axis=1),
        -(size * omega**2 * np.sin(phase)).sum(axis=1),
    )


def later(values: np.ndarray, seconds: float) -> np.ndarray:
    """The signal delayed, or brought forward if `seconds` is negative."""
    return values[np.clip(np.arange(len(values)) - round(seconds / STEP), 0, len(values) - 1)]
