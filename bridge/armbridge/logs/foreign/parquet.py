"""A Parquet file's columns as numbers. A column of lists is a column for each place: `q[0]`, `q[1]`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.logs.foreign.header import Header, element_names
from armbridge.logs.foreign.rows import Block
from armbridge.logs.foreign.text_rows import TextRow, refuse_oversize
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

SUFFIXES = (".parquet", ".pq", ".parq")
# Parquet packs a steady column into almost nothing, so a file's size does not bound what it holds.
MOST_ROWS = 50_000_000

_MAGIC, _LFS_POINTER = b"PAR1", b"version https://git-lfs"
_LONGEST_LIST = 1000  # a longer one is an image or an embedding
_BATCH, _TEXT_BATCH = 8192, 256
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def pyarrow_for(path: Path) -> Any:
    """The library, which is an extra."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"{path}: Parquet needs pyarrow: pip install 'armbridge[parquet]'") from error
    return pyarrow


def is_parquet(path: Path) -> bool:
    """By its content; or by its name, if it stands for one that Git LFS has not fetched."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
    return head.startswith(_MAGIC) or (head == _LFS_POINTER and path.suffix.lower() in SUFFIXES)


class ParquetTable:
    """Making one reads only the file's footer. `columns` are the names as stored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        refuse_oversize(path)
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
        if head == _LFS_POINTER:
            raise InputError(f"{path}: is a Git LFS pointer, and not the data; fetch it with `git lfs pull`")
        self._arrow = pyarrow_for(path)
        with self._opened() as parquet:
            self.rows: int = parquet.metadata.num_rows
            self._schema = parquet.schema_arrow
            self.columns: list[str] = self._schema.names
        if self.rows > MOST_ROWS:
            raise InputError(f"{path}: has {self.rows:,} rows; the limit is {MOST_ROWS:,}")
        if twice := [name for name in self.columns if len(self._schema.get_all_field_indices(name)) > 1]:
            raise InputError(f"{path}: has two columns named {twice[0]!r}; rename one")

    def width(self, column: str) -> int:
        """How many numbers are in each cell, going by the first that has any. 0 if it is not of numbers."""
        types, kind = self._arrow.types, self._schema.field(column).type
        if not types.is_nested(kind):
            return 1
        item = getattr(kind, "value_type", None)
        if item is None or not (types.is_floating(item) or types.is_integer(item)):
            return 0
        if (width := getattr(kind, "list_size", None)) is None:
            with self._opened() as parquet:
                cells = (batch.column(0) for batch in parquet.iter_batches(16, columns=[column]))
                lengths = (length for each in cells for length in each.value_lengths().to_pylist())
                width = next(filter(None, lengths), 0)
        return int(width) if width <= _LONGEST_LIST else 0

    def batches(self, widths: dict[str, int]) -> Iterator[dict[str, Array]]:
        """These columns, each (rows, its width), with NaN for nulls. Times and durations are in seconds."""
        first = 1
        with self._opened() as parquet:
            for batch in parquet.iter_batches(_BATCH, columns=list(widths), use_threads=False):
                yield {name: self._numbers(batch[name], name, width, first) for name, width in widths.items()}
                first += len(batch)

    @cached_property
    def header(self) -> Header:
        names = tuple(name for each in self._widths.items() for name in element_names(*each))
        return Header(self.path, "", names, ("",) * len(names), 0)

    def blocks(self, indexes: Sequence[int], timed: bool, progress: Progress = unreported) -> Iterator[Block]:
        """These columns of the `header`. If `timed`, the first is the time."""
        if not self.rows:
            raise InputError(f"{self.path}: has columns, but no data")
        elements = [(name, place) for name, width in self._widths.items() for place in range(width)]
        chosen, done = [elements[index] for index in indexes], 0
        clock = timed and self._arrow.types.is_temporal(self._schema.field(chosen[0][0]).type)
        for batch in self.batches({name: self._widths[name] for name, _ in chosen}):
            values = np.column_stack([batch[name][:, place] for name, place in chosen])
            yield Block(values, done + 1 + np.arange(len(values)), clock)
            progress(done := done + len(values), self.rows)

    @property
    def stored_header(self) -> Header:
        """With a column of lists as one column, as in `text_rows`."""
        return Header(self.path, "", tuple(self.columns), ("",) * len(self.columns), 0)

    def text_rows(self) -> Iterator[TextRow]:
        """The cells as a CSV file would have them."""
        with self._opened() as parquet:
            rows = (row for batch in parquet.iter_batches(_TEXT_BATCH) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield number, ["" if cell is None else str(cell) for cell in row.values()]

    @cached_property
    def _widths(self) -> dict[str, int]:
        return {name: self.width(name) for name in self.columns}

    def _numbers(self, cells: Any, name: str, width: int, first_row: int) -> Array:
        arrow, filled = self._arrow, np.ones(len(cells), bool)
        if hasattr(cells, "value_lengths"):
            lengths = cells.value_lengths().fill_null(0).to_numpy()
            filled, cells = lengths > 0, cells.flatten()
        else:
            lengths = filled.astype(int)
        if (odd := filled & (lengths != width)).any():
            raise InputError(
                f"{self.path}: row {first_row + odd.argmax()}, column {name!r}: has {lengths[odd.argmax()]} "
                f"values, where the rows before have {width}"
            )
        per_second = _PER_SECOND.get(getattr(cells.type, "unit", ""))
        try:
            numbers = (cells.cast(arrow.int64()) if per_second else cells).cast(arrow.float64(), safe=False)
        except arrow.ArrowException as error:
            raise InputError(f"{self.path}: column {name!r}: is not of numbers ({_reason(error)})") from error
        values = np.full((len(filled), width), np.nan)
        values[filled] = numbers.to_numpy(zero_copy_only=False).reshape(-1, width) / (per_second or 1.0)
        return values

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            try:
                yield self._arrow.parquet.ParquetFile(file, page_checksum_verification=True)
            except (self._arrow.ArrowException, OSError, UnicodeDecodeError) as error:
                file.seek(max(self.path.stat().st_size - len(_MAGIC), len(_MAGIC)))
                if file.read() == _MAGIC:
                    raise InputError(f"{self.path}: is damaged ({_reason(error)}); copy it again") from error
                raise InputError(
                    f"{self.path}: is cut off, or its writer never closed it: it lacks the footer without "
                    "which Parquet cannot be read. Copy it again"
                ) from error


def _reason(error: Exception) -> str:
    line = str(error).partition("\n")[0][:120].rstrip(". ")
    return "".join(filter(str.isprintable, line))
