"""Whether an inertia could belong to a real body, and the nearest one that could."""

from dataclasses import replace

import numpy as np

from armbridge_urdf.description import Array, Description, Inertial

# PyBullet zeroes an inertia that breaks the triangle inequality even by rounding, so stay just inside.
_MARGIN = 1e-10


def _second_moments(inertia: Array) -> tuple[Array, Array]:
    """The integrals of x^2, y^2 and z^2 dm along the principal axes. None is negative in a real body."""
    moments, axes = np.linalg.eigh(np.trace(inertia) / 2 * np.eye(3) - inertia)
    return moments, axes


def is_physical(inertial: Inertial) -> bool:
    """False if the mass is negative, or the moments break the triangle inequality beyond rounding."""
    moments, _ = _second_moments(inertial.inertia)
    return bool(inertial.mass >= 0 and moments[0] >= -1e-6 * np.abs(moments).sum())


def nearest_physical(inertial: Inertial) -> Inertial:
    moments, axes = _second_moments(inertial.inertia)
    least = _MARGIN * np.abs(moments).sum()
    if inertial.mass >= 0 and moments[0] >= least:
        return inertial
    spread = axes @ np.diag(np.maximum(moments, least)) @ axes.T
    return replace(inertial, mass=max(inertial.mass, 0.0), inertia=np.trace(spread) * np.eye(3) - spread)


def repaired(description: Description) -> Description:
    """The robot with every inertia physically valid."""
    links = description.links.items()
    return replace(
        description,
        links={name: replace(link, inertial=nearest_physical(link.inertial)) for name, link in links},
    )
