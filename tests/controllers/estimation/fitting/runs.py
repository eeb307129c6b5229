"""Logs of arms that differ from their URDFs. Their torques come from Pinocchio, not from our kernels."""

from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from armbridge.config.load import load_arm
from armbridge_controllers.estimation.recording import Recording
from tests.controllers.dynamics.robots import Oracle
from tests.shared_files import shared


def arm_path(name):
    return name if name == "bench4" else shared(f"urdf/{name}")


@dataclass
class RealArm:
    """Friction, noise and offset are shares of each joint's own RMS torque."""

    name: str
    friction: float = 0.0
    noise: float = 0.01
    encoder_step: float = 2 * np.pi / 2**14
    scales: dict = field(default_factory=dict)

    def __post_init__(self):
        self.arm = load_arm(arm_path(self.name))
        self.names = self.arm.joint_names
        self.oracle = Oracle(self.arm.source)
        if self.arm.file.payload.mass:
            self.carry(self.arm.file.payload.mass)
        self.rotors = self.arm.model.drives.rotor_inertia
        self.measure()

    def measure(self):
        self.size = np.sqrt(np.mean(self.rigid(*self.motion(0, 10, 20)[1:]) ** 2, axis=0))
        self.size = np.maximum(self.size, 0.02 * self.size.max())

    def reweigh(self, joint, factor=1.0, shift=(0, 0, 0)):
        inertias, index = self.oracle.model.inertias, self.oracle.model.getJointId(joint)
        old = inertias[index]
        inertias[index] = pin.Inertia(factor * old.mass, old.lever + shift, factor * old.inertia)
        return self

    def carry(self, mass, com=(0.0, 0.0, 0.0)):
        model = self.oracle.model
        frame = model.frames[model.getFrameId(self.arm.model.tool, pin.BODY)]
        model.inertias[frame.parentJoint] += frame.placement.act(
            pin.Inertia(mass, np.array(com), np.zeros((3, 3)))
        )
        return self

    def motion(self, seed, seconds, rate, reach=1.0):
        """Times, and q, qd and qdd as sums of sines within the joints' limits."""
        rng, limits = np.random.default_rng(seed), self.arm.limits
        low, high = np.maximum(limits.lower, -1.6), np.minimum(limits.upper, 1.6)
        omega = 2 * np.pi * rng.uniform([0.08, 0.2, 0.45], [0.2, 0.45, 0.8], (len(low), 3))
        amplitude = reach * (high - low)[:, None] * [0.24, 0.14, 0.06]
        t = np.arange(round(seconds * rate)) / rate
        angle = omega * t[:, None, None] + rng.uniform(0, 7, omega.shape)
        sines = amplitude * np.sin(angle)
        return (
            t,
            (low + high) / 2 + sines.sum(2),
            (amplitude * omega * np.cos(angle)).sum(2),
            -(sines * omega**2).sum(2),
        )

    def rigid(self, q, qd, qdd):
        return (
            np.array([self.oracle.torques(*state) for state in zip(q, qd, qdd, strict=True)])
            + self.rotors * qdd
        )

    def effort(self, q, qd, qdd):
        drives = self.arm.model.drives
        dry, viscous = (
            drives.coulomb + self.friction * self.size,
            drives.viscous + self.friction * self.size / 2,
        )
        torque = self.rigid(q, qd, qdd) + dry * np.sign(qd) + viscous * qd
        return torque / [self.scales.get(name, 1.0) for name in self.names]

    def record(self, seed=1, seconds=12, rate=200, reach=1.0):
        rng, (t, q, qd, qdd) = np.random.default_rng(seed), self.motion(seed, seconds, rate, reach)
        effort = self.effort(q, qd, qdd) + rng.normal(0, self.noise * self.size, q.shape)
        if self.encoder_step:
            steps = [
                self.encoder_step / (1 if j.unit == "rad" else 50) for j in self.arm.description.independent
            ]
            q = np.round(q / steps) * steps
        return Recording(self.names, t, q, np.ones(len(self.names), dtype=bool), effort=effort)

    def error(self, model, joints=slice(None)):
        """RMS, on a motion that is never recorded."""
        states = self.motion(99, 20, 15)[1:]
        return np.sqrt(np.mean((model.expected_effort(*states) - self.effort(*states))[:, joints] ** 2))


def write_csv(path, recording, skip=()):
    columns = {"time": recording.t}
    for j, name in enumerate(recording.joint_names):
        columns |= {f"{name}.position": recording.q[:, j], f"{name}.effort": recording.effort[:, j]}
    kept = {name: values for name, values in columns.items() if name not in skip}
    np.savetxt(path, np.column_stack(list(kept.values())), "%.9g", ",", header=",".join(kept), comments="")
    return path
