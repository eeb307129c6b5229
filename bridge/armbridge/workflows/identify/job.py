"""`identify`, from files to a result."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, cast, get_args

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.logs.foreign.mapping import Episodes, Overrides
from armbridge.workflows.identify import identify as fitting
from armbridge.workflows.identify.files import output_paths, write
from armbridge.workflows.identify.report import report
from armbridge.workflows.identify.result import Identification
from armbridge.workflows.results import Block, Paragraph, Result, Table, remarks
from armbridge.workflows.sources import Reading, Source, logs_in
from armbridge_controllers.estimation.fitting.fit import Only
from armbridge_controllers.progress import ShowProgress, unshown
from armbridge_urdf.errors import InputError, refuse_unknown


class FitResult(Result):
    """`fitted_arm` is the corrected arm, which is taken wherever an arm is."""

    def __init__(self, found: Identification, files: dict[str, Path]) -> None:
        fields: dict[str, Any] = found.as_json() | {"files": files}
        super().__init__(fields, _text(found), partial(report, found))
        self.fitted_arm = found.fitted

    def __repr__(self) -> str:
        warnings = (str(Paragraph(each, "Warning: ")) for each in self.warnings)
        return "\n".join([super().__repr__(), *warnings])


def identify(
    logs: Source | Iterable[Source],
    arm: str | Path | Arm | None = None,
    *,
    out: str | Path | None = None,
    validate: Source | None = None,
    only: str | Collection[str] = (),
    loaded: Source | None = None,
    mass: float | None = None,
    start: float | None = None,
    end: float | None = None,
    mapping: Overrides | None = None,
    episode: Episodes | None = None,
    overwrite: bool = False,
    progress: ShowProgress = unshown,
) -> FitResult:
    """Fit an arm to one log, several, or a folder of them. The keywords are the command's options.

    Nothing is written unless `out` names a folder.
    """
    only = [only] if isinstance(only, str) else only
    refuse_unknown("part", only, get_args(Only), "--only")
    if (loaded is None) != (mass is None) or (mass is not None and not 0 < mass < inf):
        raise InputError("--loaded LOG and --mass KG go together, and the mass must be above 0")
    if loaded and only:
        raise InputError("--loaded fits torque scales, which --only leaves alone; give one or the other")
    plain, laden = logs_in(logs)[0], logs_in(loaded)[0] if loaded else []
    held = logs_in(validate)[0] if validate else []
    if len(held) > 1:
        raise InputError(f"--validate {validate}: holds {len(held)} logs; name one of them")
    trimmed, folder = Reading(mapping, episode, start, end), None if out is None else Path(out).expanduser()
    with progress("Reading") as shown:
        first = trimmed.whole(plain[0], None if arm is None else load_arm(arm), shown)
        if folder:
            output_paths(first.arm, folder, force=overwrite)
        read = [first, *(trimmed.whole(each, first.arm, shown) for each in [*plain[1:], *laden])]
        validation = Reading(mapping).whole(held[0], first.arm, shown) if held else None
    masses = [0.0] * len(plain) + [mass or 0.0] * len(laden)
    with progress("Fitting") as shown:
        parts = cast(Collection[Only], only)
        found = fitting.identify(read, validation=validation, only=parts, masses=masses, progress=shown)
    return FitResult(found, write(found, folder, force=overwrite) if folder else {})


def _text(found: Identification) -> Iterator[Block]:
    """The held-out errors, the fitted values and what was left out."""
    yield from (Paragraph(found.verdict), Table(*found.error_table()))
    for headers, rows in found.value_tables():
        yield from ("", Table(headers, rows))
    yield from remarks([*found.settings(), *found.notes])
