"""The `[scene]` table: what the arm must not touch."""

from armbridge.arm.section import NonNegative, Section


class SceneSection(Section):
    clearance: NonNegative = 0.01
    floor: float | None = None
    ignore: tuple[tuple[str, str], ...] = ()
