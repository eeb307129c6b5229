"""Small LeRobot datasets, written from servo counts by LeRobot's own formulas."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
NAMES = [f"{motor}.pos" for motor in MOTORS]
OLDER_NAMES = [f"main_{motor}" for motor in MOTORS]
COUNT = 2 * np.pi / 4096
LOW = np.array([758, 840, 881, 905, 0, 2031])
HIGH = np.array([3412, 3205, 3098, 3220, 4095, 3467])
MIDDLE = (LOW + HIGH) / 2
SO101_LIMITS = [(-1.92, 1.92), (-1.75, 1.75), (-1.69, 1.69), (-1.66, 1.66), (-2.74, 2.84), (-0.17, 1.75)]
SO100_LIMITS = [(-2, 2), (0, 3.5), (-3.14, 0), (-2.5, 1.2), (-3.14, 3.14), (-0.2, 2)]
FRAMES, EPISODES = 90, 3


def urdf(path, limits=SO101_LIMITS, names=MOTORS, pan="0 0 -1", last="revolute"):
    inertia = '<inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/>'
    parts = ['<link name="link0"/>']
    for at, (name, (lower, upper)) in enumerate(zip(names, limits, strict=False), 1):
        parts.append(
            f'<link name="link{at}"><inertial><origin xyz="0.03 0 0"/><mass value="0.1"/>{inertia}</inertial>'
            f'</link><joint name="{name}" type="{last if at == len(names) else "revolute"}">'
            f'<parent link="link{at - 1}"/><child link="link{at}"/><origin xyz="0.06 0 0"/>'
            f'<axis xyz="{pan if at == 1 else "0 1 0"}"/>'
            f'<limit lower="{lower}" upper="{upper}" effort="3" velocity="4"/></joint>'
        )
    path.write_text(f'<robot name="arm">{"".join(parts)}</robot>')
    return path


def counts(share=0.8, ahead=0, seed=0, low=LOW, high=HIGH):
    """(frames, 6) over this share of each range, with each episode starting somewhere else."""
    rng = np.random.default_rng(seed)
    phases = np.repeat(rng.uniform(0, 6, (EPISODES, 6)), FRAMES, axis=0)
    t = (np.tile(np.arange(FRAMES), EPISODES)[:, None] + ahead) / 30
    wave = np.sin(rng.uniform(0.6, 1.0, 6) * t + phases)
    return np.round((low + high) / 2 + share * (high - low) / 2 * wave)


def angles(read, low=LOW, high=HIGH):
    """The true positions in the SO-101's URDF."""
    q = (read - (low + high) / 2) * COUNT
    q[:, 5] = (read[:, 5] - low[5]) * COUNT + SO101_LIMITS[5][0]
    return q


def logged(read, unit, low=LOW, high=HIGH):
    if unit == "rad":
        return angles(read)
    if unit == "percent":
        values = (read - low) / (high - low) * 200 - 100
    elif unit == "deg":
        values = (read - (low + high) / 2) * 360 / 4095
    else:
        values = (read - np.round((low + high) / 2)) / 2048 * 180
        values[:, 1], values[:, 2] = 90 - values[:, 1], values[:, 2] + 90
    values[:, 5] = (read[:, 5] - low[5]) / (high[5] - low[5]) * 100
    return values


def calibration(path, low=LOW, high=HIGH, inverted=()):
    motors = {
        motor: {"id": at + 1, "drive_mode": int(motor in inverted), "homing_offset": -1200 + 400 * at}
        | {"range_min": int(low[at]), "range_max": int(high[at])}
        for at, motor in enumerate(MOTORS)
    }
    path.write_text(json.dumps(motors, indent=4))
    return path


def write(root, state, action, names=NAMES, version="v3.0", fixed=True, extra=None, **info):
    """v2 has a file for each episode, and v3 here has two to a file; each file is in a chunk of its own."""
    index = np.arange(len(state))

    def lists(values):
        return pa.array(values.tolist(), pa.list_(pa.float32(), values.shape[1] if fixed else -1))

    columns = {
        "action": lists(action),
        "observation.state": lists(state),
        "observation.images.top": pa.array([{"bytes": b"\x89PNG", "path": "frame.png"}] * len(index)),
        "timestamp": pa.array(index % FRAMES / 30, pa.float32()),
        "frame_index": index % FRAMES,
        "episode_index": index // FRAMES,
        "index": index,
        "task_index": 0 * index,
    }
    table, rows = pa.table(columns | (extra or {})), FRAMES * (2 if version == "v3.0" else 1)
    for at, first in enumerate(range(0, len(index), rows)):
        file = root / f"data/chunk-{at:03d}" / ("file-000" if version == "v3.0" else f"episode_{at:06d}")
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(first, rows), file.with_suffix(".parquet"))
    features = {
        key: {"dtype": "float32", "shape": [state.shape[1]], "names": names}
        for key in ("action", "observation.state")
    }
    features["observation.images.top"] = {"dtype": "image", "names": ["height", "width", "channels"]}
    usual = {"codebase_version": version, "robot_type": "so101_follower", "fps": 30, "features": features}
    (root / "meta").mkdir(exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(usual | {"total_frames": len(index)} | info))
    return root
