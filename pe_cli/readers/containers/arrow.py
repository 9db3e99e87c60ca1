"""Arrow's arrays as NumPy's, and Minari's Arrow storage."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pe_cli.readers.containers.cells import USUAL_GAPS, Cells
from pe_cli.readers.containers.nodes import Group, InMemory, Members, Node, natural
from pe_cli.system.errors import InputError

# Minari pads these with a row, to the length of the observations.
STEP_COLUMNS = ("actions", "rewards", "terminations", "truncations")
PROBED_CELLS = 32


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def cells_of(array: pa.Array, mark: str | None = "point") -> Cells:
    """Numbers where Arrow can parse them all, and otherwise Python's objects. Text is parsed only
    if there is a decimal `mark`."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return cells_of(array.dictionary_decode(), mark)
    if pa.types.is_string_view(kind) or pa.types.is_time(kind):
        return cells_of(array.cast(pa.string()), mark)
    if pa.types.is_nested(kind) and not pa.types.is_struct(kind) and not pa.types.is_map(kind):
        lengths = np.unique(pc.list_value_length(array).fill_null(-1))
        if (
            len(lengths) == 1
            and lengths[0] >= 0
            and (inner := cells_of(array.flatten()).values).dtype != object
        ):
            return Cells(inner.reshape(len(array), lengths[0], *inner.shape[1:]))
    elif pa.types.is_boolean(kind):
        return Cells(np.asarray(array.cast(pa.float32()) if array.null_count else array))
    elif pa.types.is_primitive(kind) and not pa.types.is_null(kind):
        return Cells(np.asarray(array))
    elif mark and (numbers := _parsed(array, mark)) is not None:
        return cells_of(numbers)
    if not is_text(kind):
        return Cells(np.fromiter(array.to_pylist(), object, len(array)))
    coded = array.dictionary_encode("encode")
    return Cells(coded.dictionary.to_numpy(zero_copy_only=False), np.asarray(coded.indices))


def _parsed(array: pa.Array, mark: str) -> pa.Array | None:
    if is_text(array.type):
        is_gap = pc.is_in(array, pa.array(USUAL_GAPS, array.type))
        array = pc.if_else(is_gap, None, array) if is_gap.true_count else array
        if mark == "comma":
            if pc.match_substring(array, ".").true_count:
                return None
            array = pc.replace_substring(array, ",", ".")
    for number in (pa.float64(), pa.bool_()) if array.null_count < len(array) else ():
        with suppress(pa.ArrowException):
            array[:PROBED_CELLS].cast(number)  # a cast that fails is slow, so a few cells go first
            return array.cast(number)
    return None


class MinariArrow(Group):
    """A folder for each episode, shown as the groups of Minari's HDF5 storage."""

    needs_open_file = True

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), "")
        self.folder = folder
        self.episodes = [f"episode_{each.name}" for each in folder.iterdir() if each.name.isdigit()]
        self.episode = lru_cache(1)(self._read)

    def names(self) -> list[str]:
        return self.episodes

    def has(self, name: str) -> bool:
        return name in self.plain_names

    def child(self, name: str) -> Node:
        return self.episode(name)

    def _read(self, name: str) -> Members:
        import pyarrow.parquet as pq

        folder = self.folder / name.removeprefix("episode_")
        try:
            paths = sorted(folder.glob("part-*"), key=lambda path: natural(path.name))
            table = pa.concat_tables(
                pq.read_table(path)
                if path.suffix == ".parquet"
                else pa.ipc.open_file(path).read_all()
                for path in paths
            )
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{folder} is damaged or half written ({error}). Copy it again."
            ) from None
        members = {
            column: self._node(
                f"{name}/{column}",
                table[column].combine_chunks()[: len(table) - (column in STEP_COLUMNS)],
            )
            for column in table.column_names
        }
        return Members(self.file, name, members)

    def _node(self, name: str, cells: Any) -> Any:
        if not pa.types.is_struct(cells.type):
            return lambda: InMemory(self.file, name, _whole(cells_of(cells, None)))
        parts = {}
        for field in cells.type:
            part = f"_index_{field.name}" if field.name.isdigit() else field.name
            parts[part] = self._node(f"{name}/{part}", cells.field(field.name))
        return Members(self.file, name, parts)


def _whole(cells: Cells) -> np.ndarray:
    return cells.values if cells.picks is None else cells.values[cells.picks]
