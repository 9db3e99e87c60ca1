"""The doubly robust estimates for one step and for a few, and the regressions behind them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import pe_cli
from hidden_worlds import Habit, Triage, always
from pe_cli.data.roster import Roster
from pe_cli.estimators.estimate import Estimate, Influence, Method
from pe_cli.estimators.methods import one_step
from pe_cli.estimators.methods.stagewise import stagewise
from pe_cli.estimators.thin_labels import less_pairs
from pe_cli.models import blend, stages
from pe_cli.models.crossfit import deal_folds
from pe_cli.models.first_look import first_look
from pe_cli.models.history import scores
from pe_cli.models.labels import LabelMeans
from reference import decisions
from reference import estimators as twins
from worlds import holds, target_of


def test_the_one_step_estimate():
    logs = Triage(steps=1).logs(320)
    weights, table = np.linspace(1, 2, 320), np.array([[0.3, 0.7], [1, 0], [0.5, 0.5]])
    target = target_of(logs | {"sample_weight": weights}, lambda x: table[x.ravel().astype(int)])
    rows, policy = target.models.rows, table[logs["observations"].ravel().astype(int)]
    (coded,) = rows.coded()
    means = [rows.regressions.returns_of(coded, np.arange(320), np.full(320, a)) for a in range(2)]
    given = policy, logs["actions"], logs["rewards"], np.transpose(means), rows.propensities
    expected = twins.value_and_error(lambda each: twins.one_step(each * weights, *given), 320)

    found = one_step.one_step(target, None)

    assert (found.value, found.variance**0.5) == pytest.approx(expected, rel=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_one_step_estimate_with_fitted_controls(seed):
    rng = np.random.default_rng(seed)
    terms = one_step.Terms(*rng.normal(3, 1, (2, 40)), rng.exponential(1, 40), rng.normal(3, 1, 40))

    value, effects = one_step.regressed(terms, np.full(40, 1 / 40))

    expected = decisions.regressed(*terms)
    assert value == pytest.approx(expected[0])
    assert effects == pytest.approx(expected[1])


def test_draws_stand_in_for_a_policy_with_many_actions():
    choices = np.tile(np.random.default_rng(0).dirichlet(np.ones(50)), (4000, 1))

    rows, chosen, chances = stages.support(choices, np.random.default_rng(1))

    assert np.bincount(rows, chances) == pytest.approx(1)
    assert np.bincount(chosen, chances) / 4000 == pytest.approx(choices[0], abs=0.002)


def test_a_labels_mean_comes_from_the_other_folds():
    rng = np.random.default_rng(0)
    labels, folds = rng.integers(60, size=(1200, 1)), rng.integers(4, size=1200)
    targets = np.column_stack([rng.normal(size=60)[labels[:, 0]], rng.normal(size=1200)])

    means = LabelMeans(1.0 * labels, targets, folds)

    # The second target is noise, and the first has none to shrink for.
    assert means(1.0 * labels, folds)[:, 0] == pytest.approx(
        targets[:, 0] - targets[:, 0].mean(), abs=1e-4
    )
    assert means.sources == [0]
    assert not means(np.array([[77.0]]), folds[:1]).any()
    folds[labels[:, 0] == 5] = 2
    assert not LabelMeans(1.0 * labels, targets, folds)(np.array([[5.0]]), np.array([2])).any()


def test_the_bias_that_thin_labels_leave():
    rng, cells = np.random.default_rng(0), np.arange(200) // 4
    missed = rng.normal(0, 0.5, 50)[cells]
    weights, errors = np.exp(missed + rng.normal(0, 0.1, 200)), missed + rng.normal(0, 0.1, 200)
    plain = Estimate(Method.ONE_STEP, 0.0, Influence.of(np.arange(200), np.zeros(200)))
    bias = decisions.pair_bias(cells, weights, errors)

    factors = weights[None] - 1, weights[None] * errors
    found = less_pairs(plain, cells, *factors, Roster.of(200))

    assert found.value == pytest.approx(-bias, rel=0.1)
    assert abs(found.value) < bias
    alone = less_pairs(plain, np.arange(200), *factors, Roster.of(200))
    assert alone is plain


def test_a_thousand_stores_that_confound():
    rng = np.random.default_rng(0)
    store = rng.integers(800, size=6000)
    wealth = rng.normal(size=800)[store]
    actions = 1 * (rng.random(6000) < 1 / (1 + np.exp(-0.8 * wealth)))
    logs = {"observations": np.column_stack([store, rng.random(6000)]), "actions": actions}
    logs["rewards"] = rng.normal(wealth, 0.5)

    ranking = pe_cli.rank(logs, {"all": lambda shown: np.ones(len(shown), int)}, one_step=True)

    (gain,) = (each.gain for each in ranking.policies if each.name == "all")
    assert -0.15 < gain.low < 0 < gain.high < 0.15


def test_the_estimate_step_by_step():
    world = Habit(steps=2, gamma=0.9, is_table=False)
    logs = world.logs(500, with_propensities=True)
    logs["terminals"], logs["timeouts"] = logs["timeouts"], np.zeros(1000, bool)
    target = target_of(logs, always)
    here, taken = (each.reshape(500, 2) for each in target.row_values[:2])
    residuals = logs["rewards"].reshape(500, 2) + 0.9 * here[:, ::-1] * [1, 0] - taken
    episodes, ratios = twins.episodes_of(logs), 2.0 * logs["actions"].reshape(500, 2)

    def twin(weights):
        start = np.average(here[:, 0], weights=weights)
        return start + twins.reweighted(episodes, weights, ratios, residuals, 0.9)

    found = stagewise(target, None)

    assert found.value == pytest.approx(twin(np.ones(500)))
    for episode, step in enumerate(1e-4 * np.eye(500)[:5]):
        slope = (twin(1 + step) - twin(1 - step)) / 2e-4
        assert found.influence.effects[episode] == pytest.approx(slope, rel=0.002)
    # The first step's values allow for the treat's late harm.
    assert here[:, 0].mean() == pytest.approx(world.value(always), abs=0.15)
    assert found.interval().low < world.value(always) < found.interval().high


def test_logged_propensities_give_a_short_episode_its_value_whatever_the_logger_saw():
    found = pe_cli.evaluate(Triage().logs(2000, with_propensities=True), policy=always)

    assert Method.STAGEWISE in [each.method for each in found.answer.estimates]
    assert holds(found.value, -0.6)


def test_hundreds_of_actions_are_coded_by_their_effects(monkeypatch):
    rng = np.random.default_rng(0)
    shown, actions, slopes = (
        rng.normal(size=(3000, 1)),
        rng.integers(150, size=3000),
        rng.normal(size=150),
    )
    logs = {"observations": shown, "actions": actions, "behavior_probs": np.full(3000, 1 / 150)}
    logs |= {"rewards": rng.normal(slopes[actions] * shown[:, 0], 0.1), "terminals": actions >= 0}
    logs["gamma"] = 1.0
    monkeypatch.setattr("pe_cli.models.rows.BATCH_CHOICES", 100_000)
    target = target_of(logs, lambda own: np.where(own[:, 0] > 0, slopes.argmax(), slopes.argmin()))
    rows = target.models.rows

    assert len(rows.batches()) > 3 and rows.regressions.coded.codes.shape[1] < 5
    assert (logs["rewards"] - target.row_values.taken).var() < 0.25 * logs["rewards"].var()
    best = np.maximum(slopes.max() * shown[:, 0], slopes.min() * shown[:, 0])
    assert np.corrcoef(target.row_values.here, best)[0, 1] > 0.8
    assert (target.chances == (slopes[actions] * shown[:, 0] == best)).all()


@pytest.mark.parametrize("harm", [0, 0.5])
def test_one_step_is_diagnosed_in_full_only_if_the_errors_go_with_the_propensities(harm):
    rng = np.random.default_rng(0)
    shown, hidden = rng.normal(size=(2, 1500))
    chances = 1 / (1 + np.exp(-shown - hidden))
    actions = 1 * (rng.random(1500) < chances)
    logs = {"observations": shown[:, None], "actions": actions, "terminals": actions >= 0}
    logs |= {"rewards": rng.normal(shown + harm * hidden), "gamma": 1.0}
    models = target_of(
        logs | {"behavior_probs": np.where(actions, chances, 1 - chances)}, always
    ).models

    assert (first_look(models) is None) == bool(models.histories.findings.confounding) == bool(harm)


@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(0, 3))
def test_the_smoother(seed, codes):
    rng = np.random.default_rng(seed)
    states, actions = np.split(rng.standard_normal((2500, 2 + codes), np.float32), [2], axis=1)
    values = np.column_stack([np.sin(states[:, 0]), rng.normal(size=2500), np.ones(2500)])
    smoother = scores.Smoother(states, actions, 10)
    smoother.kept_rows = scores.BLOCK_ROWS  # so the second block is made again
    crossed = [action * state for action in actions.T for state in states.T]
    inputs = np.hstack([states, actions])
    terms = np.column_stack([np.ones(2500), inputs, smoother.curves.bends(inputs), *crossed])
    ridge = scores.RIDGE + scores.ROUNDING_RIDGE * np.square(terms).sum()
    centred = values - values.mean(axis=0)
    weights = np.linalg.solve(terms.T @ terms + ridge * np.eye(terms.shape[1]), terms.T @ centred)

    assert smoother.residuals(values) == pytest.approx(centred - terms @ weights, abs=0.01)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_sparse_line(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(200, 5)).astype(np.float32)
    values = rng.normal(inputs[:, 0] + inputs[:, 1] * inputs[:, 4])
    terms = np.column_stack([np.ones(200), inputs, inputs[:, :4] * inputs[:, 4:]])
    expected = decisions.sparse_line(
        terms, values, blend.ROUNDS, blend.FIRST_PENALTY, blend.PENALTIES, blend.IDLE
    )

    moments = blend.moments_of(inputs, values, 1, np.arange(200))
    found = blend.SparseLinear.of_moments(moments, 1, 1)(inputs)[:, 0]
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("is_curved", [False, True])
def test_the_network_gets_the_weight_that_it_earns(is_curved):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3000, 4)).astype(np.float32)
    chances = softmax(
        (np.abs(inputs[:, :1]) if is_curved else inputs[:, :1]) * [-1.5, 0, 1.5], axis=1
    )
    values = (rng.random((3000, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)

    (fit,) = blend.fit_blends(inputs, values, deal_folds(np.arange(3000), 0)[:1], True, 0, 1)

    assert (fit.share > 0.5) == is_curved
    assert np.abs(fit(inputs) - chances).mean() < (0.05 if is_curved else 0.02)
