"""Values for new states, from a model."""

import csv
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.api.start import require_same_map
from pe_cli.data.gaps import Gaps
from pe_cli.data.joint import by_column
from pe_cli.estimators.model import Model, Predictions
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.readers.columns.log import Log
from pe_cli.readers.containers.arrays import is_frame
from pe_cli.readers.dataset import Dataset
from pe_cli.readers.formats.names import COMPOUND_ROLES, NAMES
from pe_cli.readers.formats.roles import Needs
from pe_cli.readers.options import STATE_ROLES, ReadOptions
from pe_cli.readers.source import Source
from pe_cli.store.tables import cell
from pe_cli.system.errors import InputError, listed
from pe_cli.system.files import atomic_path


def states_to_value(
    model: Model, data: Any, options: ReadOptions, sequences: bool = False
) -> Dataset:
    """Read as the training data was. `sequences` asks for the order of their episodes too."""
    space = model.schema.observations
    needs = Needs(
        states_only=True,
        actions=bool(model.acting and not model.acting.actions.count),
        parts=tuple(space.parts) if space and model.reads_observations else None,
        paths=model.keys,
        sequences=sequences,
    )
    dataset = Dataset.of(_named(model, data), options, needs)
    for source in dataset.sources:
        source.vocabulary, source.gaps = (space.vocabulary, space.gaps) if space else ({}, Gaps())
    if sequences:
        dataset.join_shared_episodes(map)
    return dataset


def predictions(model: Model, dataset: Dataset) -> Iterator[Predictions]:
    return (batch for batch, _ in _identified(model, dataset))


def _identified(
    model: Model, dataset: Dataset
) -> Iterator[tuple[Predictions, dict[str, np.ndarray]]]:
    entries = model.feature_map.row_entries if model.feature_map else 0
    for source in dataset.sources:
        for number, (log, rows, states, taken, is_blank, names) in enumerate(
            source.states(entries)
        ):
            if not number:
                _require_fit(model, source, log)
                outputs = (
                    _along_episodes(model, source, log.rows) if source.needs.sequences else None
                )
            batch = model.predict(states, log.layout.role == "observations", taken, is_blank)
            if outputs is not None:
                unseen = batch.unseen | np.isnan(outputs[rows, 0])
                batch = replace(batch, outputs=outputs[rows], unseen=unseen)
            yield batch, names


def _along_episodes(model: Model, source: Source, count: int) -> np.ndarray:
    """What a policy with a memory gives at each stored row, having seen its episode's earlier ones.
    It is NaN in padding, and from a state that it cannot read to that episode's end."""
    policy = model.policy
    assert policy
    outputs = np.full((count, len(policy.names)), np.nan)
    for batch, lengths in source.sequences(
        model.feature_map.row_entries if model.feature_map else 0
    ):
        is_unknown = np.isnan(model.predict(batch.states, True, None, batch.is_blank).values)
        states, memory = batch.states.algebra(), None
        places, stops = np.cumsum(lengths) - lengths, np.cumsum(lengths)
        while (goes_on := (places < stops) & ~is_unknown.take(places, mode="clip")).any():
            places, stops = places[goes_on], stops[goes_on]
            memory = None if memory is None else memory[goes_on]
            outputs[batch.rows[places]], memory = policy.step(states[places], memory)
            places = places + 1
    return outputs


def write_predictions(model: Model, dataset: Dataset, out: Path) -> tuple[int, int]:
    """Write a row for each input row. Returns the counts of rows and of unseen rows."""
    rows = marked = 0
    with atomic_path(out) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for batch, identifiers in _identified(model, dataset):
            columns = _columns(model, batch)
            if not rows:  # the first file decides which columns there are
                kept = list(identifiers)
                headings = (f"logged_{name}" if name in columns else name for name in kept)
                writer.writerow(map(cell, (*columns, *headings)))
            blank = np.full(len(batch.values), "")
            carried = (map(cell, identifiers.get(name, blank).tolist()) for name in kept)
            writer.writerows(zip(*columns.values(), *carried, strict=True))
            rows, marked = rows + len(batch.values), marked + int(batch.unseen.sum())
    return rows, marked


def _columns(model: Model, batch: Predictions) -> dict[str, list[Any]]:
    columns = {"value": _cells(batch.values), "unseen": batch.unseen.astype(int).tolist()}
    if model.acting and batch.action_values is not None:
        actions = model.acting.actions
        names = (
            [f"q_{name}" for name in actions.shown(np.arange(actions.count))]
            if actions.count
            else ["q"]
        )
        columns |= dict(zip(names, _cells(batch.action_values.T), strict=True))
    if batch.outputs is not None and model.policy:
        columns |= _acts(model.policy, batch.outputs, columns)
    return columns


def _acts(
    policy: LearnedPolicy, outputs: np.ndarray, others: Container[str]
) -> dict[str, list[Any]]:
    """An action with several columns has them under their own names."""
    actions, space, found = policy.actions, policy.schema.actions, dict[str, list[Any]]()
    if not actions.count:
        names = policy.names if actions.width > 1 else ["action"]
        found = dict(zip(names, _cells(outputs.T), strict=True))
    else:
        numbers, is_known = outputs.argmax(axis=1), ~np.isnan(outputs[:, 0])
        parts = by_column(space, numbers) if space and space.columns else {}
        for name, own in (parts or {"action": actions.shown(numbers)}).items():
            shown = list(map(cell, own.tolist())) if own.dtype.kind == "U" else own.tolist()
            found[name] = np.where(is_known, np.array(shown, object), "").tolist()
        found |= dict(zip((f"p_{each}" for each in policy.names), _cells(outputs.T), strict=True))
    return {f"action_{name}" if name in others else name: each for name, each in found.items()}


def _cells(figures: np.ndarray) -> list[Any]:
    """What is not known is left empty."""
    return np.where(np.isnan(figures), "", figures.astype(object)).tolist()


def _named(model: Model, data: Any) -> Any:
    """Bare states, under the name of their role. Anything else is data as it stands."""
    space = model.schema.observations
    parts = space.parts if space else {}
    if isinstance(data, Mapping):
        keyed = (path for role, path in model.keys.items() if role not in COMPOUND_ROLES)
        names = {*STATE_ROLES, *NAMES["observations"], "states", *keyed}
        is_bare = not names & set(map(str.lower, map(str, data)))
        return (
            {"observations": {name: _batch(each, parts.get(name)) for name, each in data.items()}}
            if is_bare
            else data
        )
    if sparse.issparse(data):
        return {"features": data}
    first = next(iter(data), None) if isinstance(data, list | tuple) else data
    is_text = isinstance(first, str) and space and space.vocabulary and not Path(first).exists()
    if (
        (isinstance(first, str | Path) and not is_text)
        or is_frame(data)
        or hasattr(data, "storage")
    ):
        return data
    feature_map, states = model.feature_map, np.asarray(data)
    if model.reads_observations or (feature_map and states.shape[-1:] != (model.state_width,)):
        width = space.logged_width if space else len(feature_map.names) if feature_map else 0
        return {"observations": _batch(states, parts.get("", (width,)))}
    return {"features": _batch(states, (model.state_width,))}


def _batch(values: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    """One state alone is a batch of one."""
    values = np.asarray(values)
    return values[None] if values.shape in (shape, ()) else values


def _require_fit(model: Model, source: Source, log: Log) -> None:
    states, space = log.states, log.space("observations")
    if space and not model.feature_map:
        raise InputError(
            f"{states.label} holds observations, but the run was trained on ready-made features. "
            "Store the same features."
        )
    if space and (trained := model.schema.observations):
        if trained.sources_in(space, "The run") != list(space.parts):
            raise InputError(
                f"The run read the parts {listed(trained.parts)}, in that order. Drop `obs_keys`."
            )
        return
    if not space:
        require_same_map(
            model.feature_map,
            source.feature_map(),
            "The run has weights for the features {}, but the data holds {}. Give it the same "
            "features, or name its observations with `key='observations=PATH'`.",
        )
    expected = len(model.feature_map.names) if space and model.feature_map else model.state_width
    if states.width != expected:
        raise InputError(
            f"{states.label} has width {states.width}, but the run needs {expected}. "
            "Give states of the kind that it was trained on, or `row_axis` if they are transposed."
        )
