"""The arm file as users write it. `docs/arm-file.md` explains each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from armbridge.config.import_section import ImportSection
from armbridge.config.joint_section import JointSection, PlantJointSection
from armbridge.config.scene_section import SceneSection
from armbridge.config.section import NonNegative, Positive, Section, Triple

FORMAT = 1
MOST_RATE = 10_000.0
_LEAST_WATCHDOG = 0.02  # s
_KEEP_SETPOINT = ("damiao", "robstride")  # with their timeout off

StopPolicy = Literal["park", "hold", "damp", "release"]
Trip = Literal["velocity", "tracking", "collision"]
BusName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Pose = str | tuple[float | str, ...] | dict[str, float | str]


class MountingSection(Section):
    """The pose of the URDF's root link in the world."""

    xyz: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)


class PayloadSection(Section):
    """A point mass at `com` in the frame of `link`, which is the tool link unless given."""

    mass: NonNegative = 0.0
    com: Triple = (0.0, 0.0, 0.0)
    link: str | None = None


class BusSection(Section):
    """`bitrate` defaults to the family's; `interface` is python-can's; `data_bitrate` selects CAN FD."""

    driver: str = "native"
    port: str | None = None
    bitrate: Annotated[int, Field(gt=0)] | None = None
    interface: str | None = None
    data_bitrate: Annotated[int, Field(gt=0)] | None = None
    watchdog: Annotated[float, Field(ge=0, le=2.5)] = 0.3

    @model_validator(mode="after")
    def _has_a_watchdog(self) -> Self:
        if 0 < self.watchdog < _LEAST_WATCHDOG or (self.watchdog == 0 and self.driver not in _KEEP_SETPOINT):
            raise ValueError(
                f"watchdog = {self.watchdog:g}; it must be {_LEAST_WATCHDOG:g} s or more. "
                "Only damiao and robstride motors may run with 0, which turns their timeout off"
            )
        return self


class StopSection(Section):
    """With no `pose`, an arm parks where it lay when it was enabled."""

    policy: StopPolicy = "park"
    pose: Pose | None = None


class GuardSection(Section):
    temperature: Positive = 70.0
    voltage: tuple[NonNegative, Positive] | None = None
    sample_age: Positive = 0.15
    off: tuple[Trip, ...] = ()


class LinkSection(Section):
    """`mass` replaces the URDF's, and the link's inertia is scaled with it."""

    mass: NonNegative


class PlantSection(Section):
    """How the simulated arm, and the emulated one, differ from the model. Only the keys given differ."""

    payload: PayloadSection | None = None
    links: dict[str, LinkSection] = {}
    delay: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    seed: Annotated[int, Field(ge=0)] = 0
    joints: dict[str, PlantJointSection] = {}


class EmulatorSection(PlantSection):
    """How the emulated arm alone differs, on top of `[plant]`."""

    urdf: str | None = None


class ArmFile(Section):
    format: int = FORMAT
    urdf: str
    packages: dict[str, str] = {}
    xacro: dict[str, str | bool | int | float] = {}
    total_mass: Positive | None = None
    density: Annotated[float, Field(ge=25, le=25_000)] | None = None  # less would be in g/cm^3
    tool: str | None = None
    rate: Annotated[float, Field(ge=1, le=MOST_RATE)] = 500.0
    delay: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    kick: tuple[float, ...] | None = None
    mounting: MountingSection = MountingSection()
    payload: PayloadSection = PayloadSection()
    bus: BusSection = BusSection()
    buses: dict[BusName, BusSection] = {}
    links: dict[str, LinkSection] = {}
    joints: dict[str, JointSection] = {}
    poses: dict[str, Pose] = {}
    stop: StopSection = StopSection()
    guard: GuardSection = GuardSection()
    scene: SceneSection | None = None
    plant: PlantSection = PlantSection()
    emulator: EmulatorSection = EmulatorSection()
    imports: ImportSection = Field(default=ImportSection(), alias="import")

    @model_validator(mode="before")
    @classmethod
    def _two_arms_have_a_scene(cls, keys: Any) -> Any:
        """Only an arm with a `[scene]` is kept clear of itself, which two that share a bench must be."""
        if isinstance(keys, dict) and keys.get("buses") and keys.get("scene") is None:
            return keys | {"scene": {}}
        return keys
