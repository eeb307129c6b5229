"""Where a dataset's files are, and what its `meta/info.json` says. v2 and v3 differ only in file names."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from armbridge.config.validation import MOST_BYTES, validate
from armbridge_urdf.errors import InputError
from armbridge_urdf.text import read_text

_INFO = Path("meta", "info.json")
_LEVELS_UP = 3  # from data/chunk-000/file-000.parquet


class Feature(BaseModel):
    names: Any = None

    @property
    def elements(self) -> list[str]:
        """The names in order, be they a list, lists under headings such as `motors`, or places by name."""
        names = self.names
        if isinstance(names, dict):
            by_place = all(isinstance(place, int) for place in names.values())
            names = sorted(names, key=names.__getitem__) if by_place else list(names.values())
        groups = names if isinstance(names, list) else []
        return [str(name) for group in groups for name in (group if isinstance(group, list) else [group])]


class Info(BaseModel):
    """A Parquet file on its own has the defaults."""

    robot_type: Any = None
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    total_frames: int | None = None
    features: dict[str, Feature] = {}


def is_dataset_folder(path: Path) -> bool:
    """Whether this is a dataset's own folder, its `data`, or a chunk of that."""
    if not path.is_dir():
        return False
    patterns = ("data/chunk-*/*.parquet", "chunk-*/*.parquet", "episode_*.parquet", "file-*.parquet")
    return (path / _INFO).is_file() or any(any(path.glob(pattern)) for pattern in patterns)


def data_files(path: Path) -> list[Path]:
    """The Parquet files of frames in a folder, in order of their numbers; or the file itself."""
    if not path.is_dir():
        return [path]
    folder = path / "data" if (path / "data").is_dir() or (path / _INFO).is_file() else path
    found = [*folder.glob("*.parquet"), *folder.glob("*/*.parquet")]
    if not (files := [each for each in found if not each.name.startswith(".")]):
        raise InputError(f"{path}: is a LeRobot dataset with no Parquet file under data/; download those too")
    return sorted(files, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(each)))


def read_info(path: Path) -> Info:
    """That of the dataset which `path` is, or lies in."""
    # Links are not followed: in Hugging Face's cache, they lead out of the dataset.
    place = Path(os.path.normpath(path.absolute()))
    for folder in [place, *place.parents][: _LEVELS_UP + 1]:
        if (file := folder / _INFO).is_file():
            if not isinstance(entries := read_json(file), dict):
                raise InputError(f"{file}: is not a LeRobot info file, which lists fps and features")
            return validate(Info, entries, str(file))
    return Info()


def read_json(path: Path) -> Any:
    text = read_text(path, most_bytes=MOST_BYTES)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from error
