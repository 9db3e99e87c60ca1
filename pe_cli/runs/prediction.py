"""Values for new states, from a run's weights."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pe_cli.atomic import atomic_path
from pe_cli.data import layouts
from pe_cli.data.columns import SideBySide, States
from pe_cli.data.matrices import touches
from pe_cli.data.options import DataOptions
from pe_cli.data.part import no_rows, open_source, rows_per_chunk
from pe_cli.errors import InputError
from pe_cli.runs.weights import Model


def write_predictions(model: Model, options: DataOptions, out: Path) -> tuple[int, int]:
    """Write `value,unseen` for each input row. Returns the counts of rows and of unseen rows."""
    rows = marked = 0
    with atomic_path(out) as scratch, scratch.open("w") as file:
        file.write("value,unseen\n")
        for path in options.files():
            for values, unseen in predictions(model, path, options):
                pairs = zip(values.tolist(), unseen.tolist(), strict=True)
                file.writelines(f"{value!r},{flag:d}\n" for value, flag in pairs)
                rows, marked = rows + len(values), marked + int(unseen.sum())
        if not rows:
            raise no_rows(path)
    return rows, marked


def predictions(
    model: Model, path: Path, options: DataOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with open_source(path, options, states_only=True) as source:
        if model.reads_observations and model.feature_map:
            source.trained_parts = _parts(model.feature_map.names)
        for table in layouts.tables(source):
            states = table.states
            _require_fit(model, states)
            entries = model.feature_map.row_entries if model.feature_map else 0
            size = rows_per_chunk(max(states.row_entries, entries), options)
            for start in range(table.start, table.stop, size):
                stored = states.read(start, min(start + size, table.stop))
                yield evaluate(model, stored, isinstance(states, SideBySide))


def evaluate(
    model: Model, states: np.ndarray, are_observations: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's value, and whether it rests on unseen features or lies past the map's bounds."""
    if not (are_observations and model.feature_map):
        return states @ model.theta, touches(states, ~model.seen)
    features = model.feature_map(states)
    unseen = touches(features, ~model.seen) | model.feature_map.outside(states).any(axis=1)
    return features @ model.theta, unseen


def _parts(names: list[str]) -> tuple[str, ...]:
    """The observation keys that a map was built from, in their order."""
    return tuple(dict.fromkeys(re.sub(r"\[\d+\]$", "", name) for name in names))


def _require_fit(model: Model, states: States) -> None:
    expected = len(model.theta)
    if isinstance(states, SideBySide):
        if not model.feature_map:
            raise InputError(
                f"{states.label} holds observations, but the run was trained on ready-made "
                "features. Store the same features."
            )
        expected = len(model.feature_map.names)
    if states.width != expected:
        raise InputError(
            f"{states.label} has width {states.width}, but the run needs {expected}. "
            "Give states of the kind that it was trained on, or --row-axis if they are transposed."
        )
