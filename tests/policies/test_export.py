"""ONNX Runtime alone takes a found policy's actions, whatever its kind."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from pe_cli.api.logs import Logs
from pe_cli.api.settings import RunSettings
from pe_cli.control.trees import Grower
from pe_cli.data.actions import ActionSet
from pe_cli.features.spec import Spec
from pe_cli.policies.export.writing import exported
from pe_cli.policies.linear import LinearPolicy
from pe_cli.policies.neural import NeuralPolicy, Reading, RecurrentPolicy
from pe_cli.policies.rule import Rule

rng = np.random.default_rng(0)
ROWS = 120
TABLE = pd.DataFrame(
    {
        "age": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS)).astype("f"),
        "plan": rng.choice(["a b", "é", "c", None], ROWS),
        "size": rng.integers(4, size=ROWS),
        "weight": rng.standard_t(1, ROWS).astype("f"),
        "can": np.arange(ROWS) % 4 > 0,
        "offer": np.array(["a", "b", "c"])[np.arange(ROWS) % 4 % 3],
        "dose": rng.normal(size=ROWS),
        "reward": 1.0,
    }
)
WORDED = {"obs_keys": "age,plan,size,weight", "key": ["actions=offer", "available=can"]}
NUMERIC = {"obs_keys": "weight,size", "key": "actions=offer"}
CONTINUOUS = {"obs_keys": "age,size", "key": "actions=dose"}


def read(asked, policies=None):
    settings = RunSettings.of({"one_step": True} | asked)
    episodes, _, bound = Logs.of(TABLE, settings, policies or {}, True).read(None)
    common = {"schema": episodes.schema, "actions": ActionSet.of(episodes)}
    return episodes, next(episodes.chunks()).states.algebra(), common, bound


def check(policy, asked):
    """Two steps, the second with the first one's memory."""
    onnx.checker.check_model(graph := exported(policy))
    session, states = onnxruntime.InferenceSession(graph), read(asked)[1]
    metadata = session.get_modelmeta().custom_metadata_map
    columns = TABLE[json.loads(metadata["observation_names"])]
    feeds = {"observations": columns.to_numpy("f")} if "plan" not in columns else {}
    for name in () if feeds else columns:
        own = columns[[name]]
        feeds[name] = own.fillna("").to_numpy(object) if name == "plan" else own.to_numpy("f")
    if policy.has_memory:
        feeds["memory_in"] = np.zeros((ROWS, policy.memory_width), "f")
    Path("p.onnx").write_bytes(graph)
    taken_back, memory = read(asked, {"p": "p.onnx"})[3][0].start(ROWS), None
    for _ in range(1 + policy.has_memory):
        (ours, memory), theirs = policy.step(states, memory), session.run(None, feeds)
        np.testing.assert_allclose(theirs[0], ours, atol=1e-5)
        again = taken_back(states, np.arange(ROWS), rng)[:, : ours.shape[1]]
        np.testing.assert_allclose(again, ours, atol=1e-5)
        feeds |= {"memory_in": theirs[1]} if policy.has_memory else {}
    if policy.actions.count:
        assert json.loads(metadata["action_labels"]) == ["a", "b", "c"]
        assert theirs[-1].tolist() == [policy.names[each] for each in ours.argmax(axis=1)]
    assert len(np.unique(ours, axis=0)) > 1


@pytest.mark.parametrize(
    ("spec", "asked"),
    [
        *((each, NUMERIC) for each in ("raw", "poly:degree=3", "fourier", "rbf", "tiles")),
        ("tiles:hash=97", NUMERIC),
        ("kernel", WORDED),
        ("onehot", WORDED | {"obs_keys": "plan,size"}),
    ],
)
def test_linear_policies(spec, asked):
    episodes, states, common, _ = read(asked)
    features = Spec.parse(spec).fit(episodes)
    weights = np.linalg.lstsq(features(states).csr().toarray(), rng.normal(size=(ROWS, 3)), 1e-3)[0]
    counts = np.ones(3) if spec == "onehot" else None
    check(LinearPolicy.of(**common, feature_map=features, weights=weights, counts=counts), asked)


@pytest.mark.parametrize("asked", [WORDED, CONTINUOUS])
def test_networks_and_rules(asked):
    _, states, common, _ = read(asked)
    space, outputs = common["schema"].observations, common["actions"].count or 1
    reading = Reading.fit(states, np.arange(states.shape[1]), space)
    width, bounds = len(reading.sources), np.array([[-0.1], [0.7]])
    line = NeuralPolicy(
        **common, reading=reading, layers=(rng.normal(size=(width + 1, outputs)),), bounds=bounds
    )
    check(line, asked)
    if outputs > 1:
        check(replace(line, is_greedy=False, effects={1: rng.normal(size=(4, 3))}), asked)
    width += 4 * (width + outputs + 1)
    layers = rng.normal(size=(width + 1, 5)), rng.normal(0, 0.3, (width + 6, outputs))
    check(RecurrentPolicy(**common, reading=reading, layers=layers, bounds=bounds), asked)
    tree = Grower(states, rng.normal(size=(ROWS, outputs)), outputs > 1, space).tree(3)
    check(Rule(**common, tree=tree), asked)
