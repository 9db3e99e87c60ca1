"""A found policy as a graph. It works in double precision, so that it takes pe's own actions."""

import base64
import json
from dataclasses import asdict

import numpy as np

from pe_cli.data.availability import flag_values
from pe_cli.data.joint import by_column
from pe_cli.data.schema import MISSING_LABEL, MISSING_TEXTS, Space
from pe_cli.features.inputs import FURTHEST
from pe_cli.policies.export.features import linear_scores
from pe_cli.policies.export.graph import Graph, Tensor
from pe_cli.policies.export.reading import MEMORY_IN, MEMORY_OUT, OWN_KEY, input_parts
from pe_cli.policies.learned import LEAST_SHARE, TIE, LearnedPolicy
from pe_cli.policies.linear import FAINT, LinearPolicy
from pe_cli.policies.neural import RATES, NeuralPolicy, RecurrentPolicy
from pe_cli.policies.rule import Branch, Leaf, Rule
from pe_cli.policies.training import SummarisedTraining

IMPOSSIBLE = -1e300


def exported(policy: LearnedPolicy) -> bytes:
    graph, count = Graph(), policy.actions.count
    states = _states(graph, policy.space)
    if isinstance(policy, NeuralPolicy):
        outputs, memory = _neural(policy, states)
    elif isinstance(policy, Rule):
        scores = _tree(policy.tree, states)
        outputs, memory = _greedy(policy, scores, states) if count else scores, None
    else:
        assert isinstance(policy, LinearPolicy)
        scores, memory = linear_scores(policy, states), None
        if policy.is_greedy:
            outputs = _greedy(policy, scores, states)
        else:
            outputs = _normalised(policy, scores.op("Max", 0.0) + FAINT * policy.usual, states)
    name, width = ("probabilities", count) if count else ("actions", policy.actions.width)
    graph.output(name, outputs, np.float32, [width])
    if isinstance(policy, RecurrentPolicy) and memory:
        graph.output(MEMORY_OUT, memory, np.float32, [policy.memory_width])
    for name, logged in _as_logged(policy).items():
        kind = object if logged.dtype.kind == "U" else np.int64
        likeliest = outputs.op("ArgMax", axis=1, keepdims=0)
        graph.output(name, graph.op("Gather", logged.astype(kind), likeliest), kind, [])
    return graph.model(_metadata(policy)).SerializeToString()


def _as_logged(policy: LearnedPolicy) -> dict[str, np.ndarray]:
    """The discrete actions, by column."""
    numbers, space = np.arange(policy.actions.count), policy.schema.actions
    if space and space.columns:
        return by_column(space, numbers)
    return {"action": policy.actions.shown(numbers)} if len(numbers) else {}


def _metadata(policy: LearnedPolicy) -> dict[str, str]:
    space, actions, training = policy.space, policy.actions, policy.training
    own = {
        "schema": policy.schema.record(),
        "width": space.logged_width,
        "actions": asdict(actions),
        "training": training.record() if isinstance(training, SummarisedTraining) else None,
        "stand_in": policy.stand_in and base64.b64encode(exported(policy.stand_in)).decode(),
    }
    shown = {
        "observation_names": space.names[: space.logged_width],
        "observation_labels": space.vocabulary,
        "action_labels" if actions.count else "action_names": policy.names,
        OWN_KEY: own,
    }
    texts = {
        k: json.dumps(v, ensure_ascii=False, default=np.ndarray.tolist) for k, v in shown.items()
    }
    return texts | ({"rule": str(policy)} if isinstance(policy, Rule) else {})


def _states(graph: Graph, space: Space) -> Tensor:
    """Flat rows, as a policy takes them: with ids for labels, and stand-ins and flags for gaps."""
    blocks = []
    for name, place in input_parts(space).items():
        if labels := space.dimensions[place.start].labels:
            ids = {label: number for number, label in enumerate(labels)}
            if MISSING_LABEL in ids:
                ids = dict.fromkeys(MISSING_TEXTS, ids[MISSING_LABEL]) | ids
            words = graph.input(name, object, place.stop - place.start)
            blocks.append(words.looked_up(list(ids), list(ids.values())).astype(np.float32))
        else:
            blocks.append(graph.input(name, np.float32, place.stop - place.start))
    rows, gaps = graph.hstack(blocks), space.gaps
    if not gaps:
        return rows.astype(float)
    stand_ins = np.full(space.logged_width, np.nan)
    stand_ins[list(gaps.columns)], is_gap = gaps.stand_ins, rows.op("IsNaN")
    filled = is_gap.where(stand_ins, rows.astype(float))
    return graph.hstack([filled, is_gap.astype(float)[gaps.columns]])


def _neural(policy: NeuralPolicy, states: Tensor) -> tuple[Tensor, Tensor | None]:
    """Its outputs, and its next memory."""
    graph, reading, memory = states.graph, policy.reading, None
    numbers = ((states[reading.columns] - reading.center) * reading.gain).clip(-FURTHEST, FURTHEST)
    flags = states[reading.flag_columns].op("Equal", reading.flag_levels).astype(float)
    hidden = inputs = present = graph.hstack([numbers, flags])
    if isinstance(policy, RecurrentPolicy):
        memory = graph.input(MEMORY_IN, np.float32, policy.memory_width).astype(float)
        hidden = inputs = graph.hstack([present, memory])
    *firsts, last = (each.astype(float) for each in policy.layers)
    for layer in firsts:
        sums = hidden @ layer[:-1] + layer[-1]
        hidden = sums * sums.op("Sigmoid")
    ones = states[[0]] * 0.0 + 1.0
    scores = graph.hstack([hidden] * bool(firsts) + [inputs, ones]) @ last
    for column, table in policy.effects.items():
        scores += states[[column]].astype(np.int64).rows_of(table)

    if not policy.actions.count:
        low, high = policy.bounds
        outputs = (scores * ((high - low) / 2) + (low + high) / 2).clip(*_within(low, high))
        codes = (outputs * 2.0 - (low + high)) / np.where(high > low, high - low, 1)
    elif policy.is_greedy:
        codes = outputs = _greedy(policy, scores, states)
    else:
        codes = outputs = _normalised(policy, scores.op("Softmax"), states)
    if memory:
        signals = graph.hstack([present, codes, ones] * len(RATES))
        memory += (signals - memory) * RATES.repeat(len(last[0]) + len(reading.sources) + 1)
    return outputs, memory


def _within(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Bounds that rounding to single precision cannot take an action past."""
    least, most = low.astype(np.float32), high.astype(np.float32)
    inner = (
        np.where(least < low, np.nextafter(least, most), least),
        np.where(most > high, np.nextafter(most, least), most),
    )
    return tuple(each.astype(float) for each in inner)


def _tree(node: Branch | Leaf, states: Tensor) -> Tensor:
    if isinstance(node, Leaf):
        return states[[0]] * 0.0 + np.array(node.scores)
    test, values = node.test, states[[node.test.column]]
    if test.levels:
        passes = values.op("Equal", np.array(test.levels)).astype(float).across("Max").astype(bool)
    else:
        passes = values.astype(np.float32).op("LessOrEqual", np.float32(test.threshold))
    return passes.where(_tree(node.passed, states), _tree(node.failed, states))


def _greedy(policy: LearnedPolicy, scores: Tensor, states: Tensor) -> Tensor:
    if allowed := _allowed(policy, states):
        scores = allowed.where(scores, IMPOSSIBLE)
    best = scores.across("Max")
    return _first(scores.op("GreaterOrEqual", best - best.op("Abs") * TIE), policy).astype(float)


def _first(values: Tensor, policy: LearnedPolicy) -> Tensor:
    """Marks the first of each row's highest."""
    return values.astype(float).op("ArgMax", axis=1).op("Equal", np.arange(policy.actions.count))


def _normalised(policy: LearnedPolicy, shares: Tensor, states: Tensor) -> Tensor:
    if allowed := _allowed(policy, states):
        shares = allowed.where(shares + LEAST_SHARE, 0.0)
    return shares / shares.across("Sum")


def _allowed(policy: LearnedPolicy, states: Tensor) -> Tensor | None:
    """As `Space.allowed`."""
    space, names = policy.space, policy.actions.names
    if not (available := space.available) or not available.actions:
        return None
    columns = []
    for column in available.columns:
        own, labels = states[[column]], space.dimensions[column].labels
        meanings = np.nan_to_num(flag_values(np.arange(len(labels)), labels))[:, None]
        columns.append(own.astype(np.int64).rows_of(meanings) if labels else own)
    flags = states.graph.hstack(columns)
    if available.is_flag:
        return flags.op("Greater", 0.5).op("Or", np.array(names) == available.actions[0])
    places = {action: place for place, action in enumerate(available.actions)}
    flags = flags[[places.get(each, 0) for each in names]]
    flags += np.array([0 if each in places else IMPOSSIBLE for each in names], float)
    return flags.op("Greater", 0.5).op("Or", _first(flags, policy))
