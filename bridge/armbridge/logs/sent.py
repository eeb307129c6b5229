"""What the drives were sent, as the columns of a table and back.

A drive with gains closes its own loop between rows, so the whole torque at a row does not say what it did.
These columns are always in SI units and joint space.
"""

from collections.abc import Mapping

import numpy as np

from armbridge.config.import_section import ImportedJointSection, ImportSection
from armbridge.logs.ticks import COMMAND_ROWS, KD, KP, POSITION
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.recording import DriveCommands, Recording

SENT = tuple(f"sent_{row}" for row in COMMAND_ROWS)
# The seconds from a row's measurement to its command. Unlike a time, that survives trimming the table.
LATENCY = "sent_after"


def sent_signals(recording: Recording) -> dict[str, Array | None]:
    """Each of SENT, (N, n)."""
    drive = recording.drive
    return {name: getattr(drive, row, None) for name, row in zip(SENT, COMMAND_ROWS, strict=True)}


def drive_commands(
    t: Array, columns: Mapping[tuple[str, str], Array], joints: tuple[str, ...], mapping: ImportSection
) -> DriveCommands | None:
    """The commands sent at `t` (N,), from `columns` by (joint, signal), with each joint's sign and offset."""
    if not columns:
        return None
    sent = np.full((len(SENT), len(t), len(joints)), np.nan)
    for j, joint in enumerate(joints):
        if all((joint, name) in columns for name in SENT):
            keys = mapping.joints.get(joint, ImportedJointSection())
            for row, name in enumerate(SENT):
                sent[row, :, j] = columns[joint, name] * (1 if row in (KP, KD) else keys.sign)
            sent[POSITION, :, j] += keys.offset
    return DriveCommands(t, *sent) if np.isfinite(sent).any() else None
