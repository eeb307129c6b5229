"""Renders a run or a log to a GIF or an MP4, with no display."""

import logging
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
from PIL import Image

from armbridge.config.arm import Arm
from armbridge.logs.log import Log
from armbridge.logs.samples import Gatherer
from armbridge.logs.ticks import Event, Ticks
from armbridge.outputs import drafted, refuse_overwrite
from armbridge.view.picture import HEIGHT, WIDTH, Painter
from armbridge.view.track import track_of
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, ShowProgress, unreported
from armbridge_urdf.errors import ArmbridgeError, InputError

LONGEST_RUN = 600.0

# Frames a second, and the longest film in seconds. A longer run is sped up to fit.
_FORMATS = {".gif": (12.5, 30.0), ".mp4": (25.0, 120.0)}
_PALETTE_SAMPLES = 6

_logger = logging.getLogger(__name__)


class Video:
    """A Sink. It keeps a run's first ten minutes, to `render` once the arm has stopped."""

    def __init__(self, path: str | Path, arm: Arm, *, overwrite: bool = False) -> None:
        self.path = Path(path).expanduser()
        check_video(self.path, overwrite)
        self._gatherer = Gatherer(arm, end=LONGEST_RUN)

    def add_ticks(self, ticks: Ticks) -> None:
        self._gatherer.add_ticks(ticks)

    def add_event(self, event: Event) -> None:
        self._gatherer.add_event(event)

    def close(self) -> None:
        """Nothing is open."""

    def render_with(self, show: ShowProgress) -> None:
        with show("Rendering") as progress:
            self.render(progress)

    def render(self, progress: Progress = unreported) -> None:
        if self._gatherer.elapsed > LONGEST_RUN:
            _logger.warning(
                "%s: shows only the first %g s; `replay --video` takes any part", self.path, LONGEST_RUN
            )
        if self._gatherer.rows:
            render([self._gatherer.take()], self.path, progress=progress)


def check_video(path: Path, overwrite: bool) -> None:
    """Raises unless a video can be made at `path`. Call it before the run."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a video's name must end in .gif or .mp4")
    if path.suffix.lower() == ".mp4" and not shutil.which("ffmpeg"):
        raise InputError(
            f"{path}: an MP4 needs ffmpeg, which is not on the PATH; install it, or write a .gif"
        )
    refuse_overwrite(path, overwrite)


def render(
    logs: Iterable[Log],
    path: Path,
    *,
    speed: float = 1.0,
    skipped: float = 0.0,
    progress: Progress = unreported,
) -> None:
    """Films the consecutive pieces of a log at `speed` times their pace. Its clock starts at `skipped`."""
    pieces = [(log.arm, track_of(log)) for log in logs]
    track = reduce(add, (track for _, track in pieces))
    rate, longest = _FORMATS[path.suffix.lower()]
    if (least := float(np.ptp(track.t)) / longest) > speed:
        _logger.warning("%s: plays at %.3g times the real speed, to last %g s", path, least, longest)
        speed = least
    times = np.arange(track.t[0], track.t[-1] + 1e-9, speed / rate)
    painter = Painter(pieces[0][0], track, skipped)
    frames = _frames(painter, times, progress)
    with drafted(path) as draft:
        if path.suffix.lower() == ".gif":
            _write_gif(draft, frames, rate, _palette(painter, times))
        elif complaint := _write_mp4(draft, frames, rate):
            raise ArmbridgeError(f"{path}: ffmpeg failed: {complaint}")


def _frames(painter: Painter, times: Array, progress: Progress) -> Iterator[Image.Image]:
    for done, t in enumerate(times, 1):
        yield painter.paint(t)
        progress(done, len(times))


def _palette(painter: Painter, times: Array) -> Image.Image:
    """One palette for all frames, so that what stands still neither flickers nor is stored again."""
    samples = np.unique(np.linspace(0, len(times) - 1, _PALETTE_SAMPLES).round().astype(int))
    sheet = Image.fromarray(np.vstack([np.asarray(painter.paint(float(t))) for t in times[samples]]))
    return sheet.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)


def _write_gif(path: Path, frames: Iterator[Image.Image], rate: float, palette: Image.Image) -> None:
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=1000 / rate, loop=0, optimize=True)


def _write_mp4(path: Path, frames: Iterator[Image.Image], rate: float) -> str | None:
    """Returns what ffmpeg says if it fails."""
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {rate:g} -i -"
    options = f"-y -loglevel error {source} -pix_fmt yuv420p -movflags +faststart -f mp4".split()
    command = ["ffmpeg", *options, f"file:{path.absolute()}"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        with suppress(BrokenPipeError):
            for frame in frames:
                ffmpeg.stdin.write(frame.tobytes())
        complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
    return (complaint.splitlines() or [f"status {ffmpeg.returncode}"])[-1] if ffmpeg.returncode else None
