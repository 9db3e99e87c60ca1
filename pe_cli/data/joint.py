"""Actions in several discrete columns, such as two drugs, as one action for each combination."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pe_cli.data.schema import Combination, Dimension, Space, matching


def joint_space(columns: Space, logged: Iterable[Combination]) -> Space:
    """Only the combinations that were logged are actions."""
    ids = [{label: at for at, label in enumerate(each.labels)} for each in columns.dimensions]
    combinations = sorted(
        logged, key=lambda cells: [own.get(str(c), c) for own, c in zip(ids, cells, strict=True)]
    )
    labels = tuple(label_of(columns, each) for each in combinations)
    dimension = Dimension.worded(", ".join(columns.names), labels)
    return replace(Space({"": ()}, [dimension]), columns=columns, combinations=tuple(combinations))


def label_of(columns: Space, cells: Combination) -> str:
    """As in "aspirin=1, statin=low". With one column, it is the cell alone."""
    if len(cells) == 1:
        return str(cells[0])
    return ", ".join(f"{name}={cell}" for name, cell in zip(columns.names, cells, strict=True))


def combinations_in(columns: Space, rows: np.ndarray) -> tuple[list[Combination], np.ndarray]:
    """The distinct ones among rows of whole numbers and ids, and each row's place among them."""
    places = np.zeros(len(rows), np.int64)
    for values in rows.T:  # far quicker than sorting whole rows
        kinds, own = np.unique(values, return_inverse=True)
        _, firsts, places = np.unique(places * len(kinds) + own, True, True)
    found = [
        tuple(
            each.labels[cell] if each.labels else cell
            for each, cell in zip(columns.dimensions, map(int, cells), strict=True)
        )
        for cells in rows[firsts].tolist()
    ]
    return found, places


def joint_numbers(space: Space, rows: np.ndarray) -> np.ndarray:
    """Logged rows with a number for each column, as rows with one for the action."""
    assert space.columns
    numbers = {cells: number for number, cells in enumerate(space.combinations)}
    found, places = combinations_in(space.columns, rows)
    return np.array([numbers[each] for each in found], float)[places, None]


def joint_labels(space: Space, given: Sequence[np.ndarray]) -> np.ndarray:
    """A policy's words or numbers, a column each in the order of `space.columns`, as labels. A
    combination that was never logged gets one too, which the space does not have."""
    assert space.columns
    labels = np.full(len(given[0]), "", object)
    for dimension, values in zip(space.columns.dimensions, given, strict=True):
        texts, places = np.unique(np.asarray(values).astype(str), return_inverse=True)
        cells = [f", {dimension.name}={_cell(text, dimension)}" for text in texts.tolist()]
        labels += np.array(cells, object)[places]
    return np.array([label[2:] for label in labels.tolist()], str)


def by_column(space: Space, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Actions, by their numbers, as they were logged."""
    assert space.columns
    cells = zip(space.columns.names, zip(*space.combinations, strict=True), strict=True)
    return {name: np.array(own)[numbers] for name, own in cells}


def _cell(text: str, dimension: Dimension) -> str:
    if dimension.labels:
        return matching(text.strip(), dimension.labels) or text
    return {"True": "1", "False": "0", "-0.0": "0"}.get(text, text.removesuffix(".0"))
