"""Reads any log: tells the format from the content, trims by time, and gives joint space."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf
from pathlib import Path

from mcap.writer import MCAP0_MAGIC

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.config.load import ARM_SUFFIXES, load_arm
from armbridge.logs.foreign.joint_space import to_logs
from armbridge.logs.foreign.lerobot.dataset import holds_frames, read_dataset
from armbridge.logs.foreign.lerobot.info import is_dataset_folder
from armbridge.logs.foreign.mapping import Episodes, Overrides, mapping_for
from armbridge.logs.foreign.parquet import ParquetTable, is_parquet
from armbridge.logs.foreign.series import Series
from armbridge.logs.foreign.table import read_table
from armbridge.logs.foreign.wpilib.entries import read_entries
from armbridge.logs.foreign.wpilib.wpilog import WPILOG_MAGIC, open_wpilog
from armbridge.logs.log import Log
from armbridge.logs.own import OwnLog, is_own, open_own
from armbridge.logs.samples import Gatherer, nothing_between, within
from armbridge.logs.ticks import Event
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_BAG_MAGICS = (MCAP0_MAGIC, b"#ROSBAG", b"SQLite format 3")


def read_log(
    path: str | Path | Log,
    arm: str | Path | Arm | None = None,
    *,
    mapping: Overrides | None = None,
    episode: Episodes | None = None,
    start: float | None = None,
    end: float | None = None,
    progress: Progress = unreported,
) -> Log:
    """One of our logs, a CSV or Parquet table, a LeRobot dataset, a WPILOG or a ROS recording, whole.

    A log that is in memory, such as a bridge's history, is taken too.
    Only our own logs need no `arm`. `mapping` adds to the arm file's `[import]` table. `episode` chooses
    among a dataset's: 3, [0, 2] or "0,2,5-9". `start` and `end` are in seconds after the first sample.
    """
    (log,) = read_pieces(
        path, arm, mapping=mapping, episode=episode, start=start, end=end, rows=inf, progress=progress
    )
    return log


def read_pieces(
    path: str | Path | Log,
    arm: str | Path | Arm | None = None,
    *,
    mapping: Overrides | None = None,
    episode: Episodes | None = None,
    start: float | None = None,
    end: float | None = None,
    rows: float = 600_000,
    progress: Progress = unreported,
) -> Iterator[Log]:
    """As `read_log`, but in consecutive pieces of about `rows`, which bounds memory. A bag is one piece."""
    start, end = 0.0 if start is None else start, inf if end is None else end
    if not 0 <= start < end:
        raise InputError(f"--from {start:g} --to {end:g}: give seconds after the log's start, in that order")
    if isinstance(path, Log):
        if mapping or episode is not None:
            raise InputError(f"{path.path or 'the log'}: is read already; leave out `mapping` and `episode`")
        yield _in_memory(path, path.arm if arm is None else load_arm(arm), start, end)
        return
    path = Path(path).expanduser()
    if path.suffix.lower() in ARM_SUFFIXES:
        raise InputError(
            f"{path}: describes an arm, and is no log; name the log, and give this file with --arm"
        )
    if path.name == "metadata.yaml" and path.is_file():  # it stands for the ROS 2 bag that it is in
        path = path.parent
    elif path.match("meta/info.json") and path.is_file():  # and this for its LeRobot dataset
        path = path.parent.parent
    if path.is_dir() and any(map(is_own, path.glob("*.mcap"))) and not is_one_log(path):
        raise InputError(f"{path}: is a folder of separate logs, and not one ROS 2 bag; name one of them")
    given = None if arm is None else load_arm(arm)
    if own := own_log(path, given):
        if episode is not None:
            raise _no_episodes(path)
        if mapping:
            raise InputError(f"{path}: is armbridge's own log, already in joint space; leave out --map")
        for piece in _own_pieces(own, start, end, rows, progress):
            yield replace(piece, recorded=own.recorded, recorded_by="armbridge", started=own.started)
    elif given is None:
        raise InputError(f"{path}: is not armbridge's own log, so it holds no arm; name one with --arm")
    else:
        try:
            keys = mapping_for(given, mapping, episode)
            if is_dataset(path):
                for piece in to_logs(read_dataset(path, given, keys, start, end, rows, progress), given):
                    yield replace(piece, recorded_by="LeRobot")
            elif episode is not None or keys.episode not in (None, given.file.imports.episode):
                raise _no_episodes(path)
            else:
                yield from to_logs(_foreign_pieces(path, given, keys, start, end, rows, progress), given)
        except OSError as error:
            raise InputError(f"{error.filename or path}: cannot be read ({error.strerror})") from error


def _in_memory(log: Log, arm: Arm, start: float, end: float) -> Log:
    name, t = log.path or Path("the log"), log.t - log.t[0]
    if arm.joint_names != log.joint_names:
        raise InputError(
            f"{name}: was read for other joints than {arm.label} has; read its file with that arm"
        )
    if not len(rows := within(t, start, end).nonzero()[0]):
        raise nothing_between(name, start, end, t[-1])
    return replace(log.part(slice(rows[0], rows[-1] + 1)), arm=arm)


def is_dataset(path: Path) -> bool:
    """Whether this is a LeRobot dataset's folder, or a Parquet file of its frames."""
    return is_dataset_folder(path) or (is_parquet(path) and holds_frames(ParquetTable(path)))


def is_one_log(path: Path) -> bool:
    """Whether this is a file, a dataset or a ROS 2 bag, and not a folder of separate logs."""
    if not path.is_dir() or is_dataset(path) or (path / "metadata.yaml").is_file():
        return True
    # A recorder that was killed leaves no metadata, but only NAME_0, NAME_1 and so on.
    files = [each for each in path.glob("*") if each.suffix in (".mcap", ".db3")]
    name = files[0].stem.rpartition("_")[0] if files else ""
    is_split = {each.stem for each in files} == {f"{name}_{number}" for number in range(len(files))}
    return bool(files) and (is_split or len(list(path.glob("*"))) == 1) and not any(map(is_own, files))


def _no_episodes(path: Path) -> InputError:
    return InputError(
        f"{path}: is not a LeRobot dataset, so it has no episodes; trim it with --from and --to"
    )


def own_log(path: Path, arm: Arm | None = None) -> OwnLog | None:
    """The file as our own log, or None if it is any other."""
    return open_own(path, arm) if _head(path).startswith(MCAP0_MAGIC) else None


def _head(path: Path) -> bytes:
    try:
        if path.is_dir():
            return b""
        if not path.is_file():
            raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
        with path.open("rb") as file:
            if head := file.read(16):
                return head
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    raise InputError(f"{path}: is empty")


def _foreign_pieces(
    path: Path, arm: Arm, mapping: ImportSection, start: float, end: float, rows: float, progress: Progress
) -> Iterable[Series]:
    if path.is_dir() or _head(path).startswith(_BAG_MAGICS):
        from armbridge.logs.foreign.bag import read_bag

        return [read_bag(path, arm, mapping, start, end)]
    if _head(path).startswith(WPILOG_MAGIC):
        return [read_entries(open_wpilog(path, progress), arm, mapping, (start, end), [])]
    return read_table(path, arm, mapping, start, end, rows, progress)


def _own_pieces(log: OwnLog, start: float, end: float, rows: float, progress: Progress) -> Iterator[Log]:
    gatherer = Gatherer(log.arm, logged=log.logged, start=start, end=end, path=log.path)
    taken = False
    for item in log.stream(progress):
        if isinstance(item, Event):
            gatherer.add_event(item)
            continue
        gatherer.add_ticks(item)
        # With some held back, the last piece is never too short to analyse.
        if gatherer.rows > 1.25 * rows + len(item):
            taken = True
            yield gatherer.take(rows)
        if gatherer.elapsed > end:
            break
    if gatherer.rows:
        yield gatherer.take()
    elif not gatherer.elapsed:
        raise InputError(f"{log.path}: holds no ticks; the run ended before its first, or it is damaged")
    elif not taken:
        raise nothing_between(log.path, start, end, gatherer.elapsed)
