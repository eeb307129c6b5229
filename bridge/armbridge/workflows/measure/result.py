"""What a measurement found, as JSON and as a page."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import tomlkit

from armbridge.workflows.measure.bench import Setup
from armbridge.workflows.reports import page
from armbridge.workflows.reports.charts import Series, time_chart
from armbridge_controllers.arrays import Array
from armbridge_controllers.words import figure, significant

TITLES = {
    "step": "Step response",
    "chirp": "Frequency response",
    "friction": "Friction",
    "backlash": "Backlash",
}


@dataclass(frozen=True)
class Figure:
    """`value` is NaN if the arm did not show it."""

    value: float
    unit: str
    meaning: str

    def __str__(self) -> str:
        return f"{figure(self.value)} {self.unit}".rstrip() if isfinite(self.value) else "-"


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    series: list[Series]
    unit: str
    x_label: str = "time (s)"


@dataclass(eq=False)
class Measurement:
    """The first of the `figures` is the one that the test is for. `keys` are for the arm file."""

    setup: Setup
    test: str
    pose: Array
    amplitude: float
    figures: dict[str, Figure] = field(default_factory=dict)
    curve: dict[str, Array] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{TITLES[self.test]} of {self.setup.name}"

    @property
    def conditions(self) -> str:
        setup, pose = self.setup, ",".join(f"{value:z.3f}" for value in self.pose)
        return (
            f"{setup.arm.name} on {setup.backend} at {setup.arm.rate:g} Hz, "
            f"moving up to {figure(self.amplitude)} {setup.unit} about the pose {pose}"
        )

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        return [(name, str(each), each.meaning) for name, each in self.figures.items()]

    @property
    def toml(self) -> str:
        return tomlkit.dumps(self.keys).strip()

    def add(self, name: str, value: float, unit: str, meaning: str) -> None:
        self.figures[name] = Figure(round(float(value), 5) + 0.0, unit, meaning)

    def suggest(self, **keys: float) -> None:
        """Keys of the joint's own table."""
        rounded = {
            key: value if isinstance(value, int) else significant(value, 3) for key, value in keys.items()
        }
        self.keys.setdefault("joints", {}).setdefault(self.setup.name, {}).update(rounded)

    def as_json(self) -> dict[str, Any]:
        setup = self.setup
        return {
            "arm": setup.arm.name,
            "backend": setup.backend,
            "joint": setup.name,
            "test": self.test,
            "pose": self.pose,
            "amplitude": self.amplitude,
            **{name: each.value for name, each in self.figures.items()},
            "units": {name: each.unit for name, each in self.figures.items()},
            "keys": self.keys,
            "notes": self.notes,
            "curve": self.curve,
        }

    def as_page(self) -> str:
        rows = [(f"{name}: {meaning}", value) for name, value, meaning in self.rows]
        notes = [page.bullets(self.notes)] if self.notes else []
        keys = [page.section("For the arm file", page.code(self.toml))] if self.keys else []
        charts = (
            time_chart(each.title, each.series, each.unit, axis=each.title, x_label=each.x_label)
            for each in self.plots
        )
        return page.page(
            self.title,
            f"{self.conditions}.",
            page.columns(*charts),
            page.section("Figures", page.table(("figure", "value"), rows), *notes),
            *keys,
        )
