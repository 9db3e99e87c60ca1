"""weights.h5: a model."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Schema
from pe_cli.estimators.model import ActionModel, Model
from pe_cli.features.base import FeatureMap
from pe_cli.features.stored import coding_fields, coding_from
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.readers.columns.dense import Vector
from pe_cli.readers.containers.hdf5 import atomic_hdf5, open_hdf5, require_format
from pe_cli.readers.containers.nodes import Group, Node
from pe_cli.readers.formats.facts import read_vector
from pe_cli.readers.formats.feature_maps import load_map
from pe_cli.solvers.status import Status
from pe_cli.store import older
from pe_cli.store.folder import LAST_ITERATE, WEIGHTS
from pe_cli.store.trajectories import save_map
from pe_cli.system.errors import InputError


def write_model(path: Path, model: Model) -> None:
    with atomic_hdf5(path) as file:
        file.attrs.update(status=str(model.status), reads_observations=model.reads_observations)
        file["theta"], file["seen"] = model.theta, model.seen
        file["reading"] = json.dumps({"keys": model.keys, "schema": model.schema.record()})
        file["limits"] = model.limits
        if model.picture:
            file.create_group("fit").update(model.picture)
        if acting := model.acting:
            _write_acting(file.create_group("actions"), acting)
        if policy := model.policy:
            from pe_cli.store.policies import write_policy

            write_policy(file.create_group("policy"), policy, model.feature_map)
        if model.w is not None:
            file["w"] = model.w
        if model.feature_map:
            save_map(file.create_group("feature_map"), model.feature_map)


def weights_file(run: Path) -> Path:
    return run / WEIGHTS if run.is_dir() else run


def read_model(run: Path) -> Model:
    """From a run's folder, or from its file of weights."""
    if (run / LAST_ITERATE).exists():
        raise InputError(f"The run in {run} diverged, so it has no weights. Run it again.")
    path = weights_file(run)
    with open_hdf5(path) as root:
        require_format(root)
        if (seen := root.find("seen")) is None:
            raise InputError(f"{path} is damaged, or is not a run's weights. Pass a run's folder.")
        status, reads_observations = map(root.attribute, ("status", "reads_observations"))
        # An iterate that blew up may be larger than any input is allowed to be.
        read = _unchecked if status == Status.DIVERGED else read_vector
        theta, feature_map, w = _theta(root, read), _feature_map(root), root.find("w")
        try:
            acting = (
                _read_acting(group) if isinstance(group := root.find("actions"), Group) else None
            )
            widths = {
                len(acting.state_theta if acting else theta),
                *([feature_map.width] if feature_map else []),
            }
            if len(widths) > 1 or {
                Vector(seen).rows,
                acting.coding.width if acting else len(theta),
            } != {len(theta)}:
                raise ValueError("its arrays differ in length")
            if (
                status is None
                or reads_observations is None
                or (reads_observations and not feature_map)
            ):
                raise ValueError("part of it is missing")
            (schema, keys), stored = _reading(root, feature_map), root.values_at("limits")
            least, most = (-math.inf, math.inf) if stored is None else stored.tolist()
            policy = None
            if acting and isinstance(group := root.find("policy"), Group):
                policy = _policy(group, feature_map, acting, schema, path.parent)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or run it again.") from None
        mask = read_vector(seen) != 0
        return Model(
            theta,
            read(w) if w else None,
            mask,
            feature_map,
            bool(reads_observations),
            status,
            schema,
            (least, most),
            acting,
            _picture(group) if isinstance(group := root.find("fit"), Group) else None,
            policy,
            keys,
        )


def read_start(path: Path) -> tuple[np.ndarray, FeatureMap | None]:
    """The dataset `theta` of any HDF5 file, or of a run's folder, and the map that it is for."""
    with open_hdf5(weights_file(path)) as root:
        return _theta(root), _feature_map(root)


def _write_acting(group: Any, acting: ActionModel) -> None:
    actions = acting.actions
    group.update(
        coding_fields(acting.coding),
        low=actions.low,
        high=actions.high,
        labels=json.dumps(actions.labels),
    )
    group.update(state_theta=acting.state_theta, state_seen=acting.state_seen)
    if actions.values is not None:
        group["values"] = actions.values


def _read_acting(group: Group) -> ActionModel:
    stored: dict[str, Any] = {name: group.values_at(name) for name in group.names()}
    actions = ActionSet(
        stored.get("values"),
        tuple(json.loads(stored["labels"].item())),
        stored["low"],
        stored["high"],
    )
    return ActionModel(actions, coding_from(stored), stored["state_theta"], stored["state_seen"])


def _policy(
    group: Group, feature_map: FeatureMap | None, acting: ActionModel, schema: Schema, folder: Path
) -> LearnedPolicy:
    from pe_cli.store.policies import read_policy

    policy = read_policy(group, feature_map, acting.actions, schema)
    if not policy.reads_observations and policy.space.logged_width != len(acting.state_theta):
        raise ValueError("its policy has the wrong shape")
    return (
        policy if policy.training else replace(policy, training=older.training_from_summary(folder))
    )


def _picture(group: Group) -> dict[str, Any]:
    stored: dict[str, Any] = {name: group.values_at(name) for name in group.names()}
    return stored | {"against": stored["against"].item().decode()}


def _unchecked(node: Node) -> np.ndarray:
    return np.ravel(Vector(node).array.read())


def _theta(root: Group, read: Callable[[Node], np.ndarray] = read_vector) -> np.ndarray:
    if (node := root.find("theta")) is None:
        raise InputError(f"{root.file} has no dataset 'theta'. Store the weights under that name.")
    return read(node)


def _feature_map(root: Group) -> FeatureMap | None:
    return load_map(group) if isinstance(group := root.find("feature_map"), Group) else None


def _reading(root: Group, feature_map: FeatureMap | None) -> tuple[Schema, dict[str, str]]:
    """The schema, and the paths that training read."""
    text, names = root.values_at("reading"), feature_map.names if feature_map else []
    stored = {} if text is None else json.loads(text.item())
    if "schema" in stored:
        return Schema.from_record(stored["schema"]), stored["keys"]
    return older.schema_from_names(stored, names), stored.get("keys", {})
