"""The parts of the models of histories, and the estimators on them, against naive twins."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hidden_worlds import Habit, Shop, always
from pe_cli.estimators.calibration import CHAINS
from pe_cli.estimators.methods import history, history_tails
from pe_cli.estimators.methods.returns import OpenTail
from pe_cli.models import layers
from pe_cli.models.crossfit import deal_folds
from pe_cli.models.history import batches, memory, occupancy, row_weights
from pe_cli.models.history.bases import phases
from pe_cli.models.history.coding import Coding
from pe_cli.models.history.conditionals import Category, Quantity, column_families
from pe_cli.models.history.contests import Contest, winners
from pe_cli.models.history.embedding import with_embedding
from pe_cli.models.history.heads import COMPONENTS, Logistics, Mean, Softmax
from pe_cli.models.history.levels import Levels
from pe_cli.models.history.occupancy import Occupancy
from pe_cli.models.history.row_weights import LocalWeights
from pe_cli.models.history.steps import Steps
from pe_cli.models.history.successors import Successors, Tilt
from pe_cli.models.sample import Sample
from pe_cli.models.simulator.manifold import Manifold
from pe_cli.policies.perceptron import forward
from reference import estimators as twins
from support import episodes_of
from worlds import Table, target_of


@settings(max_examples=20)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 6))
def test_a_memory_is_the_same_in_logs_and_in_rollouts(lengths, lags):
    episodes = [np.random.default_rng(each).normal(size=(each, 2)) for each in lengths]
    signals, ages = np.vstack(episodes), np.concatenate([np.arange(each) for each in lengths])
    expected = [twins.memory(each, memory.DECAYS, memory.PRIOR_STEPS, lags) for each in episodes]

    logged = memory.remembered(signals, ages, lags)
    stepped = memory.advanced(logged, signals, ages)

    assert logged == pytest.approx(np.vstack(expected), abs=1e-5)
    assert stepped[:-1][ages[1:] > 0] == pytest.approx(logged[ages > 0], abs=1e-5)


EDGES = np.array([[-0.5, 0.5], [0.3, 0.31], [-1e4, -1], [2, 1e4], [1, 2]])


@pytest.mark.parametrize(
    ("head", "targets"),
    [
        (Mean(), np.arange(5.0)),
        (Softmax(np.ones(3)), np.arange(5) % 3),
        (Logistics(), EDGES),
        (
            Tilt(EDGES.clip(-3, 3), np.arange(5), np.arange(5)[::-1]),
            np.arange(20).reshape(5, 4) % 5,
        ),
    ],
)
def test_gradients_match_finite_differences(head, targets):
    rng = np.random.default_rng(0)
    shapes = (3, 4), (5, 3), (6, len(head.initial))
    inputs, weights = rng.normal(size=(5, 2)), [rng.normal(0, 0.5, each) for each in shapes]

    def loss(layer, place, move):
        moved = [each.copy() for each in weights]
        moved[layer][place] += move
        return head.loss(forward(moved, inputs), targets)[0].sum()

    network = layers.Training(weights, 5)
    network.descend(head.loss(network.outputs(np.float32(inputs), np.arange(5)), targets)[1], 0)
    # The first momentum is a tenth of the five rows' mean gradient.
    found = [50 * state[2] for state in network.states]

    for layer, shape in enumerate(shapes):
        slopes = [(loss(layer, k, 1e-6) - loss(layer, k, -1e-6)) / 2e-6 for k in np.ndindex(shape)]
        assert found[layer].ravel() == pytest.approx(slopes, abs=1e-4)


def test_a_mixture_scores_and_draws_by_one_distribution():
    rng = np.random.default_rng(1)
    outputs = rng.normal(0, 0.5, 3 * COMPONENTS)
    logits, means, log_scales = outputs.reshape(3, -1)
    below = stats.logistic.cdf(EDGES[..., None], means, np.exp(log_scales))
    masses = np.diff(below, axis=1)[:, 0] @ np.exp(logits) / np.exp(logits).sum()

    losses = Logistics().loss(np.tile(outputs, (5, 1)), EDGES)[0]
    draws = Logistics().draw(np.tile(outputs, (50_000, 1)), rng.random((50_000, 2)))

    assert losses == pytest.approx(-np.log(masses))
    assert [np.mean((a < draws) & (draws < b)) for a, b in EDGES] == pytest.approx(masses, abs=0.01)


def test_a_stock_is_conserved_and_ids_are_told_from_counts():
    rng = np.random.default_rng(0)
    inputs = rng.integers(12, size=(2000, 2)).astype(np.float32)
    folds, luck = deal_folds(np.arange(2000), 0)[:1], rng.random((2000, 2))
    ids = rng.permutation(40)[rng.choice(10, 2000, p=[0.3, 0.3] + 8 * [0.05])]

    columns = 1.0 * inputs[:, 0] - inputs[:, 1], 1.0 * ids
    contests = [Contest(column_families(each), 2, each, folds) for each in columns]

    (stock,), (label,) = winners(contests, inputs)

    assert isinstance(stock, Quantity)
    assert (stock.draw(inputs, luck) == inputs[:, 0] - inputs[:, 1]).all()
    assert isinstance(label, Category)
    assert set(label.draw(inputs, luck)) == set(ids)


@pytest.mark.parametrize("sign", [1, -1])
def test_neither_simulator_changes_the_sign_of_a_price(sign):
    rng = np.random.default_rng(0)
    prices, inputs = sign * rng.lognormal(0, 1, 1000), np.zeros((1000, 1), np.float32)
    quantity = Quantity(inputs, prices, deal_folds(np.arange(1000), 0)[0])

    assert (sign * quantity.draw(inputs, rng.random((1000, 2)) ** 8) > 0).all()
    assert sign * Manifold(prices[:, None]).nearest(np.array([[-sign * 0.1]]), inputs[:1, :0]) > 0


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_only_ids_with_no_order_are_embedded(is_shuffled):
    rng = np.random.default_rng(0)
    places, names = (
        rng.integers(30, size=3000),
        rng.permutation(30) if is_shuffled else np.arange(30),
    )
    here, there = (1.0 * names[each, None] for each in (places, np.minimum(places + 1, 29)))
    idle = np.zeros(3000)
    steps = Steps(here, there, here[:, :0], rng.random(3000), idle > 0, idle, False)

    coding = with_embedding(Coding.fit(here), 0, steps)

    assert bool(coding.embedding.size) == is_shuffled
    if is_shuffled:
        assert abs(np.corrcoef(coding.of_column(0, here[:, 0])[:, 1], places)[0, 1]) > 0.95


def test_successors_are_counted_ones_tilted_by_the_history():
    """A step goes up or down one place, as a second input says."""
    rng = np.random.default_rng(0)
    names, places, pushes = rng.permutation(30), rng.integers(1, 29, 3000), rng.random(3000) < 0.5
    here, there = (1.0 * names[each, None] for each in (places, places + 2 * pushes - 1))
    idle = np.zeros(3000)
    steps = Steps(here, there, here[:, :0], rng.random(3000), idle > 0, idle, False)
    coding = with_embedding(Coding.fit(here), 0, steps)
    inputs = np.hstack([coding(here), pushes[:, None] - 0.5], dtype=np.float32)

    fit = Successors(coding, None, inputs, there[:, 0], deal_folds(np.arange(3000), 0)[0])

    drawn = fit.draw(inputs, rng.random((3000, 2)))
    assert (np.abs(np.argsort(names)[drawn.astype(int)] - places) == 1).all()
    assert (drawn == there[:, 0]).mean() > 0.9


def test_simulated_labels_flags_and_amounts_are_possible_ones():
    rng = np.random.default_rng(0)

    def states():
        amounts = rng.uniform(1, 2, 500) * rng.integers(2, size=500)
        labels, flags = rng.choice([0, 0.5, 10], 500), np.eye(3)[rng.integers(3, size=500)]
        return np.column_stack([labels, flags, amounts, rng.integers(2, size=500)])

    moved = states() + rng.normal(0, 0.4, (500, 6))

    found = Levels(states(), states(), np.arange(6)).nearest(moved.copy())

    assert set(found[:, 0]) == {0, 0.5, 10}
    assert (np.sort(found[:, 1:4]) == [0, 0, 1]).all()
    assert not ((found[:, 4] > 0) & (found[:, 4] < 1)).any()
    assert (found[:, 5] == moved[:, 5]).all()


def test_a_segment_and_a_metric_reuse_the_dynamics(habit):
    models, world = habit.models, habit.models.histories.world()
    doubled = models._child(episodes_of(doubling(Habit(steps=6, gamma=0.9).logs(100)), True))
    doubled.parent = models

    half = models.within(np.arange(100) % 2 == 0, True).histories.world()
    other = world.for_logs(doubled.histories.sample, True)

    assert half.members is world.members
    ((batch, _),) = half.surprises()
    assert (batch.folds == world.sample.homes.reshape(100, 6)[::2].ravel()).all()
    own, twice = (history.corrected(each, habit.policy) for each in (world, other))
    assert twice.value == pytest.approx(2 * own.value, abs=twice.margin())
    assert other.members[0].member is world.members[0]


def doubling(logs):
    return logs | {"rewards": 2 * logs["rewards"]}


def test_screening_follows_the_reward_back_and_adds_what_a_policy_reads():
    target = target_of(Shop().logs(500), lambda shown: shown[:, 0].astype(int), horizon=10)
    histories = target.models.histories

    assert {3, 7} <= set(histories.columns) <= {0, 3, 7}
    reader = target_of(Shop().logs(2), lambda shown: 1 * (shown[:, 20] > 0), horizon=10).policy
    assert histories._read_by(reader) == [20]


@settings(max_examples=10)
@given(st.integers(1, 400), st.integers(60, 600))
def test_batches_hold_every_row_once_and_keep_the_folds(batch_rows, sample_rows):
    logs = Table().logs(50)
    sample = Sample.draw(episodes_of(logs), sample_rows, 0)
    if not sample.has_enough_episodes:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH_ROWS", batch_rows)
        found = list(batches.batches(sample))

    labels, folds = (np.concatenate([each[k] for each in found]) for k in (1, 2))
    assert (np.concatenate([each.sample.data.rewards for each in found]) == logs["rewards"]).all()
    assert all(each.sample.data.ends[-1] for each in found)
    assert (labels[1:] == np.cumsum(logs["terminals"] | logs["timeouts"])[:-1]).all()
    for fold in sample.folds:
        held = sample.unit_labels[sample.units[fold.held]]
        assert (folds[np.isin(labels, held)] == fold.number).all()


@pytest.fixture(scope="module")
def habit():
    return target_of(Habit(steps=6, gamma=0.9).logs(100), always, horizon=6)


def test_the_corrected_simulation(habit, monkeypatch):
    world, runs = habit.models.histories.world(), []
    run = world.run

    def recorded(actor, sample, starts, *rest):
        runs.append((starts, list(run(actor, sample, starts, *rest))))
        return iter(runs[-1][1])

    monkeypatch.setattr(history, "TARGET_STEPS", 3000)
    monkeypatch.setattr(history, "PILOT_STEPS", 3000)
    monkeypatch.setattr(world, "run", recorded)

    found = history.corrected(world, habit.policy)

    (_, pilot), (starts, scored) = runs
    ((batch, surprises),) = world.surprises()
    returns, mean_features = twins.rollout_returns(scored, 0.9), 0
    for each in pilot:
        pairs = world.pairs(each.states, each.actions)
        mean_features += 0.9**each.step * pairs.astype(float).mean(axis=0)
    expected = twins.corrected(
        np.array([returns[starts == each].mean() for each in np.unique(starts)]),
        surprises.pairs.astype(float),
        mean_features,
        Occupancy.of(world, pilot).residuals(surprises, batch.sample.ages),
        batch.labels,
        CHAINS.ridge,
    )
    error = np.linalg.norm(found.influence.effects)
    assert (found.value, error) == pytest.approx(expected, rel=1e-3)


def test_the_rollouts_values_are_those_of_lstd(habit):
    world = habit.models.histories.world()
    by_rollout = "rollouts", "states", "rewards", "ended"
    pilot = history._pilot(world, habit.policy)
    visits = [e._replace(**{name: getattr(e, name)[:60] for name in by_rollout}) for e in pilot]
    shapes = phases(np.arange(6), 6)
    features = np.array(
        [
            np.kron(shapes[e.step, None], world.bases.of_states(e.states).astype(float))
            for e in visits
        ]
    )
    a, b, trace = 0, 0, 0
    for visit, here, there in zip(visits, features, [*features[1:], 0], strict=True):
        trace = 0.9 * occupancy.LAMBDA * trace + here
        a, b = a + trace.T @ (here - 0.9 * there) / 360, b + visit.rewards @ trace / 360
    ridges = occupancy.VALUE_RIDGE * (np.arange(len(b)) > 0)

    found = occupancy._values(world, visits).ravel()

    expected = features @ np.linalg.solve(a + np.diag(ridges), b)
    assert features @ found == pytest.approx(expected, abs=0.01 * np.abs(expected).max())


def test_local_weights_balance_the_features_and_the_kernel():
    rng = np.random.default_rng(0)
    shown, doses, rewards = rng.normal(size=(3, 600, 1))
    logs = {"observations": shown, "actions": doses, "rewards": rewards[:, 0], "gamma": 1.0}
    target = target_of(logs | {"terminals": np.ones(600, bool)}, lambda shown: shown / 2, None)
    world = target.models.histories.world()
    visited = Occupancy.of(world, history._pilot(world, target.policy))
    ((batch, surprises),) = world.surprises()

    found = LocalWeights(visited, 10.0, target.policy)(batch, surprises)

    squares = np.square(doses - shown / 2)[:, 0]
    share = row_weights.NEAR_SHARE * (layers.USUAL_ROWS / 600) ** 0.2
    kernel = row_weights.KERNEL_HEIGHT * np.maximum(1 - squares / np.quantile(squares, share), 0)
    features = np.column_stack([surprises.pairs, kernel])
    wanted = np.append(visited.mean_pair, row_weights.KERNEL_HEIGHT)
    assert found == pytest.approx(twins.balancing(features, wanted, 10.0), abs=1e-5)


def test_the_correction_undoes_a_bias_that_all_simulators_share(monkeypatch):
    target = target_of(Habit(steps=4).logs(2500), always, horizon=4)
    world = target.models.histories.world()
    world.members = [
        replace(each, reward=lambda inputs, own=each.reward: own(inputs) + 1)
        for each in world.members
    ]

    found = history.corrected(world, target.policy)

    # Uncorrected, it would be 4 too high. The ridge leaves about a tenth of that.
    assert found.value == pytest.approx(Habit(steps=4).value(always), abs=0.6)


def test_a_confined_simulator_sees_no_running_mean_beyond_the_logs():
    target = target_of(Habit(steps=12).logs(100), always, horizon=12)
    world, seen = target.models.histories.world(), []
    world.members = [
        replace(each, reward=lambda inputs: seen.append(inputs) or inputs[:, 0])
        for each in world.members
    ]
    pilot, places = history._pilot(world, target.policy), world.encoder.means
    usual, logged = np.vstack(seen)[:, places], world.encoder(world.logged)[:, places]
    seen.clear()

    history._pilot(world.confined(pilot), target.policy)

    assert (usual > logged.max(axis=0)).any()
    assert (np.vstack(seen)[:, places] <= logged.max(axis=0)).all()
    assert world.confined(pilot[:2]) is None


def test_the_tails_by_histories(monkeypatch):
    logs, runs = Habit(steps=6, gamma=0.9).logs(100), []
    models, visits = target_of(logs, horizon=9).models, history_tails.visits

    def recorded(*arguments):
        runs.extend(visits(*arguments))
        return iter(runs)

    monkeypatch.setattr(history_tails, "TARGET_STEPS", 2000)
    monkeypatch.setattr(history_tails, "visits", recorded)

    world, tail = models.histories.logged_world, OpenTail.of(models)
    found = history_tails.completed_by_histories(world, models, tail)

    known = np.mean([twins.discounted(each, 0.9) for each in twins.episodes_of(logs)])
    tails = 0.9**6 * twins.rollout_returns(runs, 0.9).reshape(4, -1).mean(axis=1)
    assert len(runs) == 3
    assert found.value == pytest.approx(known + tails.mean())
    assert found.jackknife @ found.jackknife == pytest.approx(3 * tails.var())
