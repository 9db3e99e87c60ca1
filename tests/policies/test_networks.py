"""ONNX graphs, in the shapes that their exporters give them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, softmax

import pe_cli
from bandits import WORDS, bandit, choices, shop
from pe_cli import InputError, evaluate
from support import refusal, run
from worlds import save

FLOAT, node = TensorProto.FLOAT, helper.make_node
LOGS = bandit(states=(0, 1, 2))
SCORES = np.array([[2, 0, -1], [0, 2, 1], [-1, 0, 3]], np.float32)
POINTS = np.array([[-1.0], [0.2], [3.0]])


def graph(nodes, inputs, outputs, path="net.onnx", **constants):
    """`inputs` has each one's shape, or its type and shape."""
    typed = {
        name: each if isinstance(each, tuple) else (FLOAT, each) for name, each in inputs.items()
    }
    made = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info(name, *each) for name, each in typed.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()],
    )
    versions = [helper.make_opsetid("", 15), helper.make_opsetid("ai.onnx.ml", 2)]
    model = helper.make_model(made, opset_imports=versions, ir_version=8)
    Path(path).write_bytes(model.SerializeToString())
    return path


def scorer(name, batch="m"):
    inputs = {"obs": (TensorProto.INT64, [batch])}
    return graph([node("Gather", ["scores", "obs"], [name])], inputs, [name], scores=SCORES)


def linear(*weights, squash=False, path="net.onnx"):
    nodes = [
        node("MatMul", ["x", "w"], ["y"]),
        node("Tanh" if squash else "Identity", ["y"], ["a"]),
    ]
    return graph(nodes, {"x": ["m", 1]}, ["a"], path, w=np.array([weights], np.float32))


def doses(low, high, buffer=False):
    """Actions that were clipped to their bounds."""
    rng = np.random.default_rng(0)
    actions = np.clip(rng.normal((low + high) / 2, (high - low) / 3, (400, 1)), low, high)
    logs = {"observations": rng.normal(size=(400, 1)), "actions": actions, "rewards": actions[:, 0]}
    if buffer:
        return logs | {"dones": np.ones(400), "timeouts": np.zeros(400)}
    return logs | {"terminals": np.ones(400, bool), "episode": np.arange(400)}


@pytest.mark.parametrize("batch", ["m", 1, 2])
def test_scores_become_a_policy_by_their_name_or_the_flag(batch):
    drawn, best = softmax(SCORES, axis=1), np.eye(3)
    for name, steps, expected in (
        ("logits", None, drawn),
        ("q_values", None, best),
        ("out", "softmax", drawn),
        ("logits", "p=argmax", best),
    ):
        found = choices(LOGS, scorer(name, batch), network_output=steps)
        np.testing.assert_allclose(found[:, :3], expected, atol=1e-6)


def test_the_command_names_the_flag_that_settles_scores():
    assert "--network-output argmax" in refusal("run", data=save(LOGS), policy=scorer("out"))
    assert run("logs.h5", policy="net.onnx", network_output="argmax").value == pytest.approx(3)
    assert "does not suit" in refusal(
        "run", data="logs.h5", policy="net.onnx", network_output="clip"
    )
    assert "It has: out" in refusal("run", data="logs.h5", policy="net.onnx:label")
    with pytest.raises(InputError, match="none is named b"):
        pe_cli.rank(LOGS, {"a": "net.onnx"}, network_output={"b": "argmax"})


@pytest.mark.parametrize("is_recurrent", [False, True])
def test_rllibs_state_input(is_recurrent):
    nodes = [
        node("Gather", ["scores", "obs"], ["own"]),
        node("ReduceMax", ["state_ins"], ["memory"]),
        node("Mul", ["memory", "sway"], ["shift"]),
        node("Add", ["own", "shift"], ["output"]),
        node("Identity", ["state_ins"], ["state_outs"]),
    ]
    inputs = {"obs": (TensorProto.INT64, ["m"]), "state_ins": ["m"]}
    sway = np.float32([is_recurrent, 0, 0])
    path = graph(nodes, inputs, ["output", "state_outs"], scores=SCORES, sway=sway)
    if is_recurrent:
        graph(nodes, inputs, ["output"], scores=SCORES, sway=sway)
        with pytest.raises(InputError, match="none of its outputs gives"):
            choices(LOGS, path)
    else:
        np.testing.assert_allclose(choices(LOGS, path)[:, :3], softmax(SCORES, axis=1), atol=1e-6)


def test_rllibs_means_and_log_deviations():
    path, logs, bounds = linear(0.1, -1), doses(0, 10), {"action_low": 0, "action_high": 10}
    with pytest.raises(InputError, match="gaussian,unscale"):
        choices(logs, path)
    means = choices(logs, path, POINTS, network_output="mean,unscale", **bounds)
    np.testing.assert_allclose(means, 5 + 0.5 * POINTS, atol=1e-6)
    drawn = choices(logs, path, np.full((500, 1), 2), network_output="gaussian,unscale", **bounds)
    assert (drawn.mean(), drawn.std()) == pytest.approx((6, 5 * np.exp(-2)), abs=0.05)


@pytest.mark.parametrize(("low", "high"), [(-2, 2), (-0.4, 0.4), (0, 1), (0, 50)])
def test_a_squashed_output_is_never_valued_in_the_wrong_units(low, high):
    path, logs = linear(0.1, squash=True), doses(low, high)
    with pytest.raises(InputError, match="network_output='unscale'"):
        choices(logs, path)
    with pytest.raises(InputError, match="action_low"):
        choices(logs, path, network_output="unscale")
    found = choices(logs, path, POINTS, network_output="unscale", action_low=low, action_high=high)
    np.testing.assert_allclose(found, low + (np.tanh(POINTS / 10) + 1) / 2 * (high - low), 1e-5)


def test_what_is_not_in_doubt_needs_no_flag():
    squashed = choices(doses(-1, 1), linear(1, squash=True), POINTS)
    np.testing.assert_allclose(squashed, np.tanh(POINTS), 1e-5)
    np.testing.assert_allclose(choices(doses(-2, 2), linear(0.1), POINTS), POINTS / 10, 1e-5)


def test_an_output_past_the_logs_clipping_is_clipped_on_request():
    path, logs = linear(2), doses(-2, 2)
    with pytest.raises(InputError, match="network_output='clip'"):
        choices(logs, path)
    found = choices(logs, path, POINTS, network_output="clip", action_low=-2, action_high=2)
    np.testing.assert_allclose(found, [[-2], [0.4], [2]], 1e-5)


def test_a_replay_buffers_actions_are_in_their_own_units():
    logs, bounds = doses(-1, 1, buffer=True), {"action_low": 0, "action_high": 0.5}

    def dose(observations):
        return 0 * observations + 0.125

    with pytest.raises(InputError, match="replay buffer"):
        choices(logs, dose)
    assert choices(logs, dose, [[0]], scaled_actions=True, **bounds) == -0.5
    assert choices(logs, dose, [[0]], scaled_actions=False) == 0.125
    for settings in ({}, {"scaled_actions": True, "network_output": "unscale", **bounds}):
        found = choices(logs, linear(1, squash=True), POINTS, **settings)
        np.testing.assert_allclose(found, np.tanh(POINTS), 1e-5)
    with pytest.raises(InputError, match="not scaled"):
        choices(doses(-2, 2), dose, scaled_actions=True, **bounds)


def test_a_replay_buffer_is_known_whatever_its_arrays_are_used_for():
    buffer = doses(-1, 1, buffer=True)
    with pytest.raises(InputError, match="replay buffer"):
        choices(buffer, lambda x: 0 * x + 0.5, key="terminals=dones")
    plain = {name: each for name, each in buffer.items() if name != "timeouts"}
    assert choices(plain, lambda x: 0 * x + 0.5, [[0]], ends="terminal") == 0.5
    with pytest.raises(InputError, match="replay buffer"):
        choices(plain, lambda x: 0 * x + 1.5, ends="terminal")
    assert (
        choices(plain, lambda x: 0 * x + 1.5, [[0]], ends="terminal", scaled_actions=False) == 1.5
    )
    side_by_side = {name: each.reshape(200, 2, *each.shape[1:]) for name, each in plain.items()}
    with pytest.raises(InputError, match="replay buffer"):
        choices(side_by_side, lambda x: 0 * x + 0.5, ends="terminal", envs=2)


def test_one_output_may_be_the_probability_of_the_second_action():
    logs = bandit((0.5, 0.75), (0, 1))
    with pytest.raises(InputError, match="network_output='binary'"):
        choices(logs, linear(1))
    for steps, expected in (
        ("binary", [0.5, 0.75]),
        ("sigmoid,binary", expit([0.5, 0.75])),
        ("binary,argmax", [0, 1]),
    ):
        np.testing.assert_allclose(choices(logs, linear(1), network_output=steps)[:, 1], expected)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("kind", ["tree", "neighbours", "bagging"])
def test_a_classifiers_columns_are_its_classes(kind, zipmap):
    from skl2onnx import to_onnx
    from sklearn.ensemble import BaggingClassifier
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.tree import DecisionTreeClassifier

    model = {
        "tree": DecisionTreeClassifier(),
        "neighbours": KNeighborsClassifier(1),
        "bagging": BaggingClassifier(n_estimators=2, bootstrap=False),
    }[kind]

    def read(classes, actions):
        states = np.float32([[0], [1], [2]])
        model.fit(states, np.array(classes)[[0, 1, 1]])
        exported = to_onnx(model, states, options={id(model): {"zipmap": zipmap}})
        Path("model.onnx").write_bytes(exported.SerializeToString())
        logs = bandit((0, 1, 2), actions)
        return choices(logs, f"model.onnx:{exported.graph.output[1].name}").argmax(axis=1).tolist()

    assert read((1, 2), (0, 1, 2)) == [1, 2, 2]
    assert read((0, 2), (0, 1)) == [0, 2, 2]  # which is the place of an action never logged
    assert read(("low", "medium"), WORDS) == [1, 2, 2]
    with pytest.raises(InputError, match="counts from 1"):
        read((1, 2), (0, 1))
    with pytest.raises(InputError, match="what stands for which action"):
        read(("left", "right"), (0, 1))


@pytest.mark.parametrize("own_seed", [{}, {"seed": 1.0}])
def test_a_sampling_graph_follows_the_seed(own_seed):
    nodes = [
        node("Gather", ["scores", "obs"], ["z"]),
        node("Multinomial", ["z"], ["a"], **own_seed),
    ]
    path = graph(nodes, {"obs": (TensorProto.INT64, ["m"])}, ["a"], scores=SCORES)
    first, again, other = (choices(LOGS, path, seed=seed) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
    np.testing.assert_allclose(first[:, :3], softmax(SCORES, axis=1), atol=0.05)


def test_inputs_take_the_columns_of_their_names():
    nodes = [node("Greater", ["stock", "two"], ["a"])]
    path = graph(nodes, {"stock": ["m", 1], "obs_day": ["m", 1]}, ["a"], two=np.float32(2))
    assert evaluate(shop(), gamma=1, policy=path).value.estimate == pytest.approx(2, abs=0.01)
    with pytest.raises(InputError, match="takes the inputs stock, obs_day"):
        choices(shop().rename(columns={"obs_day": "obs_week"}), path)
    nodes = [node("MatMul", ["x", "first"], ["stock"]), *nodes]
    graph(nodes, {"x": ["m", 2]}, ["a"], two=np.float32(2), first=np.float32([[1], [0]]))
    with pytest.raises(InputError, match="obs_keys='obs_stock,obs_day'"):
        choices(shop(), path)


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_scikit_learn_pipeline_with_words_in_and_out(zipmap):
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    rng = np.random.default_rng(0)
    kinds, sizes = rng.integers(3, size=90), rng.normal(size=90).astype(np.float32)
    inputs = pd.DataFrame({"size": sizes, "kind": np.array(list("abc"), object)[kinds]})
    inputs = inputs.astype({"kind": object})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(inputs, np.array(WORDS)[kinds])
    exported = to_onnx(model, inputs[:1], options={LogisticRegression: {"zipmap": zipmap}})
    Path("model.onnx").write_bytes(exported.SerializeToString())
    logs = inputs.assign(action=rng.choice(WORDS, 90), reward=-sizes, terminal=True)
    asked = {"states": np.column_stack([kinds, sizes]), "obs_keys": "kind,size"}
    labels = choices(logs, "model.onnx", **asked).argmax(axis=1)
    assert np.array(sorted(WORDS))[labels].tolist() == model.predict(inputs).tolist()
    chances = choices(logs, f"model.onnx:{exported.graph.output[1].name}", **asked)
    np.testing.assert_allclose(chances[:, :3], model.predict_proba(inputs), atol=1e-5)
