"""Renders a run's video once the arm has stopped, however the run ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from armbridge.cli.output import progress

if TYPE_CHECKING:
    from armbridge.view.video import Video


@contextmanager
def filming(video: "Video | None") -> Iterator[None]:
    try:
        yield
    finally:
        if video:
            with progress("Rendering") as report:
                video.render(report)
