"""The curves of a report, thinned piece by piece so that a long log stays light."""

from collections import defaultdict

import numpy as np

from armbridge.logs.log import Timing
from armbridge.workflows.reports.charts import TIME_BINS, Colour, Series, extremes
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import Conditioned, unbroken
from armbridge_controllers.estimation.prediction import Prediction
from armbridge_controllers.estimation.recording import Recording

_PATH_SECONDS = 60.0


class Traces:
    """Curves by name and joint, against the log's own time. `left_out` lists what was not scored.

    `hand` holds the tool's measured and predicted positions (W, 3) over the first minute that it moves.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._curves: dict[tuple[str, int], list[tuple[Array, Array]]] = defaultdict(list)
        self._restarts = np.empty(0)
        self.left_out: list[tuple[float, float]] = []
        self.hand: tuple[Array, Array] | None = None

    def series(
        self, name: str, joint: int, label: str, colour: Colour, *, dashed: bool = False
    ) -> list[Series]:
        """The curve, or nothing if it has no values."""
        parts = self._curves[name, joint]
        if not any(np.isfinite(y).any() for _, y in parts):
            return []
        x, y = (np.concatenate(each) for each in zip(*parts, strict=True))
        return [Series(label, x, y, colour, dashed)]

    def begin(self, recording: Recording) -> None:
        """Comes before the curves of each piece of a log, so that no line is drawn across a gap."""
        self._restarts = recording.t[[rows.start for rows in unbroken(recording)[0]]]

    def add_signals(self, signals: Conditioned, expected: Array) -> None:
        residual = np.where(signals.usable, signals.effort - expected, np.nan)
        curves = {"q": signals.q, "target": signals.target, "effort": signals.effort, "residual": residual}
        curves["tracking"] = signals.q - signals.target
        curves["expected"] = np.where(signals.sound[:, None], expected, np.nan)
        for name, values in curves.items():
            self._add(name, signals.t, values)
        omitted = ~signals.sound | signals.pressed.any(axis=1)
        edges = np.flatnonzero(np.diff(omitted, prepend=False, append=False)).reshape(-1, 2)
        self.left_out += [(float(signals.t[first]), float(signals.t[last - 1])) for first, last in edges]

    def add_prediction(self, prediction: Prediction) -> None:
        self._add("predicted", prediction.t, np.where(prediction.scored, prediction.predicted, np.nan))
        self._add("error", prediction.t, prediction.error)
        if self.hand is None and prediction.scored.any():
            away = np.abs(prediction.measured - prediction.measured[0]).max(axis=1)
            start = prediction.t[np.argmax(away >= 0.02 * away.max())]
            rows = prediction.t <= start + _PATH_SECONDS
            measured, predicted = (
                self._model.link_pose(q[rows])[:, :3, 3] for q in (prediction.measured, prediction.predicted)
            )
            self.hand = (
                self._broken(prediction.t[rows], measured)[1],
                self._broken(prediction.t[rows], predicted)[1],
            )

    def add_timing(self, timing: Timing) -> None:
        self._add("period", timing.t[1:], 1e3 * np.diff(timing.t)[:, None])
        self._add("late", timing.t, 1e3 * timing.late[:, None])
        self._add("bus_errors", timing.t, timing.bus_errors[:, None])

    def _broken(self, t: Array, values: Array) -> tuple[Array, Array]:
        """With a row of NaN wherever the log starts again."""
        rows = np.unique(np.searchsorted(t, self._restarts))
        rows = rows[rows < len(t)]
        return np.insert(t, rows, t[rows]), np.insert(values, rows, np.nan, axis=0)

    def _add(self, name: str, t: Array, values: Array) -> None:
        t, values = self._broken(t, values)
        for joint, column in enumerate(values.T):
            if np.isfinite(column).any():
                rows = extremes(t, column, TIME_BINS)
                self._curves[name, joint].append((t[rows], column[rows]))
