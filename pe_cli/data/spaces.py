"""What a file declares about each dimension of its observations."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pe_cli.errors import InputError

# Older Gym environments spell "unbounded" as the largest float32.
UNBOUNDED = 1e30


@dataclass(frozen=True)
class Dimension:
    """A discrete dimension holds ids from `low` to `high`, which have no order or distance."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False


def describe(widths: dict[str, int], space: str | None, label: str) -> list[Dimension]:
    """The dimensions of an observation's parts, given the JSON of its Gymnasium space, if any."""
    try:
        declared = _bounds(json.loads(space), "") if space else {}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{label}: observation_space is damaged ({error}). Restore it.") from None
    dimensions = []
    for part, width in widths.items():
        bounds = declared.get(part, [])
        for index in range(width):
            name = f"{part or 'observations'}[{index}]" if width > 1 else part or "observations"
            dimensions.append(Dimension(name, *(bounds[index] if len(bounds) == width else ())))
    return dimensions


def _bounds(space: dict[str, Any], path: str) -> dict[str, list[tuple[float, float, bool]]]:
    """(low, high, discrete) for each dimension, by the path of its part."""
    kind = space["type"]
    if kind in ("Dict", "Tuple"):
        inner = space["subspaces"]
        if kind == "Tuple":
            inner = {f"_index_{index}": part for index, part in enumerate(inner)}
        parts = (_bounds(part, f"{path}/{name}".lstrip("/")) for name, part in inner.items())
        return {name: bounds for part in parts for name, bounds in part.items()}
    if kind == "Box":
        low, high = np.ravel(space["low"]).astype(float), np.ravel(space["high"]).astype(float)
        low[low < -UNBOUNDED], high[high > UNBOUNDED] = -np.inf, np.inf
    elif kind in ("Discrete", "MultiDiscrete"):
        sizes = np.ravel(space["n" if kind == "Discrete" else "nvec"])
        low = np.zeros(len(sizes)) + np.ravel(space.get("start", 0))
        high = low + sizes - 1
    else:
        return {}
    return {path: [(float(a), float(b), kind != "Box") for a, b in zip(low, high, strict=True)]}
