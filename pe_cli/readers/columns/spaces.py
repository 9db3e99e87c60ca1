"""What a file declares about each dimension of its observations and actions."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pe_cli.data.schema import Dimension, Space
from pe_cli.readers.columns.dense import Matrix, SideBySide
from pe_cli.system.errors import InputError

# Older Gym environments spell "unbounded" as the largest float32.
UNBOUNDED = 1e30


def space_of(
    role: str, column: SideBySide, space: str | None, vocabulary: dict[str, tuple[str, ...]]
) -> Space:
    """`space` is the JSON of a Gymnasium space. `vocabulary` has the labels of each text part."""
    try:
        declared = dict(_leaves(json.loads(space), "")) if space else {}
        limits = {part: _bounds(each) for part, each in declared.items()}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{column.label}: its space is damaged ({error}). Restore it.") from None
    dimensions = []
    for part, matrix in column.parts.items():
        bounds, name, width = limits.get(part, []), part or role, matrix.width
        if labels := vocabulary.get(name):
            dimensions.append(Dimension.worded(name, labels))
            continue
        for index in range(width):
            own = bounds[index] if len(bounds) == width else ()
            dimensions.append(Dimension(f"{name}[{index}]" if width > 1 else name, *own))
    parts = column.parts.items()
    return Space(
        {part: _shape(matrix, declared.get(part, {})) for part, matrix in parts},
        dimensions,
        {part: matrix.array.dtype.newbyteorder("=").name for part, matrix in parts},
    )


def _leaves(space: dict[str, Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if space["type"] == "Dict":
        inner = space["subspaces"]
    elif space["type"] == "Tuple":
        inner = {f"_index_{index}": part for index, part in enumerate(space["subspaces"])}
    else:
        yield path, space
        return
    for name, part in inner.items():
        yield from _leaves(part, f"{path}/{name}".lstrip("/"))


def _shape(matrix: Matrix, space: dict[str, Any]) -> tuple[int, ...]:
    """Minari's Arrow storage flattens what the space says is a matrix or one number."""
    shape = tuple(space.get("shape", matrix.row_shape))
    return shape if math.prod(shape) == matrix.width else matrix.row_shape


def _bounds(space: dict[str, Any]) -> list[tuple[float, float, bool]]:
    """(low, high, discrete) for each dimension."""
    kind = space["type"]
    if kind == "Box":
        low, high = np.ravel(space["low"]).astype(float), np.ravel(space["high"]).astype(float)
        low[low < -UNBOUNDED], high[high > UNBOUNDED] = -np.inf, np.inf
    elif kind in ("Discrete", "MultiDiscrete"):
        sizes = np.ravel(space["n" if kind == "Discrete" else "nvec"])
        low = np.zeros(len(sizes)) + np.ravel(space.get("start", 0))
        high = low + sizes - 1
    else:
        return []
    return [(float(a), float(b), kind != "Box") for a, b in zip(low, high, strict=True)]
