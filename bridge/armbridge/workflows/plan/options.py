"""The `plan` command's options, from their text to a scene and a goal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tomlkit

from armbridge.config.arm import Arm
from armbridge.config.quantities import quantity
from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_urdf.errors import InputError

_LARGEST = 1e6


@dataclass(frozen=True)
class SceneOptions:
    """What one command adds to the arm file's `[scene]`."""

    boxes: Sequence[str] = ()
    ignore: Sequence[str] = ()
    floor: float | None = None
    clearance: float | None = None

    def added_to(self, arm: Arm) -> Arm:
        """Boxes are named box1, box2 and so on."""
        own = arm.file.scene
        taken = [*arm.source.links, *(own.obstacles if own else ())]
        names = (f"box{i + 1}" for i in range(len(self.boxes) + len(taken)) if f"box{i + 1}" not in taken)
        sizes = (_numbers("--box", text, "X,Y,Z,DX,DY,DZ") for text in self.boxes)
        if odd := [text for text in self.ignore if text.count(",") != 1]:
            raise InputError(f"--ignore is {odd[0]!r}; write two names with a comma between them")
        values = {"floor": self.floor, "clearance": self.clearance}
        scene: dict[str, Any] = {key: value for key, value in values.items() if value is not None}
        scene["obstacles"] = {
            name: {"xyz": box[:3], "box": box[3:]} for name, box in zip(names, sizes, strict=False)
        }
        scene["ignore"] = [
            *(own.ignore if own else ()),
            *([name.strip() for name in text.split(",")] for text in self.ignore),
        ]
        return arm.changed(scene=scene)

    def unsaved(self, arm: Arm) -> str | None:
        """A warning for a move that is written out, if `run` would not know all of the obstacles of `arm`."""
        if not (arm.file.scene and (self.boxes or self.floor is not None)):
            return None
        scene = tomlkit.dumps({"scene": arm.file.scene.model_dump(exclude_defaults=True, exclude_none=True)})
        return (
            "`run` knows only the arm file's obstacles, so it would approach this move and park "
            f"straight through the others. Put this in the arm file first:\n\n{scene}"
        )


@dataclass(frozen=True)
class GoalOptions:
    to: str | None = None
    to_point: str | None = None
    rpy: str | None = None

    def __post_init__(self) -> None:
        if (self.to is None) == (self.to_point is None):
            raise InputError("give one goal: --to POSE, --to-point X,Y,Z, or --all FOLDER")
        tool_pose(self.to_point, self.rpy)

    def of(self, arm: Arm) -> Array | ToolPose:
        return tool_pose(self.to_point, self.rpy) or arm.pose(self.to or "")


def tool_pose(to_point: str | None, rpy: str | None) -> ToolPose | None:
    """What `--to-point` and `--rpy` say, if they are given."""
    if to_point is None:
        if rpy is not None:
            raise InputError("--rpy turns the tool at a point; give --to-point X,Y,Z too")
        return None
    turned = None if rpy is None else _numbers("--rpy", rpy, "R,P,Y", "rad")
    return ToolPose(_numbers("--to-point", to_point, "X,Y,Z"), turned)


def _numbers(option: str, text: str, form: str, unit: str = "m") -> list[float]:
    parts = [quantity(part, unit) for part in text.split(",")]
    values = [each for each in parts if each is not None and abs(each) < _LARGEST]
    if not len(values) == len(parts) == len(form.split(",")):
        raise InputError(f"{option} is {text!r}; write {form} as numbers with commas between them")
    return values
