"""Each estimator's value and standard error match a naive twin."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pe_cli.estimators import calibration
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.calibration import PRIOR_ROWS
from pe_cli.estimators.estimate import Method, Reason
from pe_cli.estimators.methods.completed_returns import completed_by
from pe_cli.estimators.methods.counted import counted
from pe_cli.estimators.methods.history import corrected
from pe_cli.estimators.methods.lstd import start_value
from pe_cli.estimators.methods.returns import OpenTail
from pe_cli.models import nuisances
from pe_cli.models.question import Question
from pe_cli.models.selection import best_ridges
from reference import estimators as twins
from support import episodes_of
from worlds import Regulator, Table, target_of

WORLD = Table(states=3, actions=2, gamma=0.8, ending=0.2)
POLICY = np.array([[0.6, 0.4], [0.4, 0.6], [0.55, 0.45]])


def estimates(target):
    return {each.method: each for each in Assessor(target.models).assess(target).estimates}


def value_and_error(estimate):
    return estimate.value, np.linalg.norm(estimate.influence.effects)


def with_propensities(logs):
    return logs | {"behavior_probs": np.full(len(logs["rewards"]), 0.5)}


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([None, 1, 4]))
def test_the_logged_returns(seed, horizon):
    logs = WORLD.logs(30, 500, seed=seed)
    returns = [twins.discounted(each, 0.8, horizon) for each in twins.episodes_of(logs)]
    expected = twins.value_and_error(lambda weights: np.average(returns, weights=weights), 30)

    found = estimates(target_of(logs, horizon=horizon))[Method.RETURNS]

    assert value_and_error(found) == pytest.approx(expected)


def test_the_tail_is_bounded_by_what_the_rewards_allow():
    logs = Regulator().logs(20, 5)
    known = np.mean([twins.discounted(each, 0.9) for each in twins.episodes_of(logs)])

    found = estimates(target_of(logs))[Method.RETURNS]

    (tail,) = (each for each in found.allowances if each.reason is Reason.TAIL)
    expected = known + 0.9**5 * 10 * np.array([logs["rewards"].min(), logs["rewards"].max()])
    assert [found.value - tail.below, found.value + tail.above] == pytest.approx(expected)


def test_an_episode_that_was_cut_early_is_completed_by_the_others():
    short, long = WORLD.logs(20, 2), WORLD.logs(40, 6, seed=1)
    logs = {key: np.append(short[key], long[key]) for key in short} | {"gamma": 0.8}
    episodes = twins.episodes_of(logs)
    expected = [
        0 if each[-1].is_terminal else twins.tail_by_age(episodes, len(each), 0.8, 6)
        for each in episodes
    ]
    assert any(expected)
    assert target_of(logs, horizon=6).models.returns.tails_by_age() == pytest.approx(expected)


@given(st.lists(st.integers(-5, 5), min_size=4, max_size=4), st.sampled_from([0.5, 1.0]))
def test_the_limits_are_the_extremes_over_all_episodes(rewards, gamma):
    logs = {"observations": np.arange(4), "rewards": 1.0 * np.array(rewards)}
    survey = episodes_of(logs | {"terminals": np.array([0, 1, 0, 1])}).survey
    others, lasts = rewards[::2], rewards[1::2]
    episodes = [*product(others, repeat=3)]
    episodes += [(*each, r) for k in range(3) for each in product(others, repeat=k) for r in lasts]
    returns = [np.polyval(each[::-1], gamma) for each in episodes]
    assert Question(gamma, 3).limits(survey) == pytest.approx((min(returns), max(returns)))


@pytest.mark.parametrize(("horizon", "limit"), [(None, None), (4, None), (3, 3), (2, 3)])
def test_the_counted_model(horizon, limit):
    logs = Table(states=3, actions=2, gamma=0.8, ending=0.1).logs(40 + 60 * bool(limit), limit or 9)
    if limit:
        logs["terminals"], logs["timeouts"] = logs["terminals"] | logs["timeouts"], np.False_
    episodes = twins.episodes_of(logs)
    twin = partial(twins.counted, episodes)
    logs["timeouts"] = logs["timeouts"] & ~logs["terminals"]

    found = estimates(target_of(logs, POLICY, horizon))[Method.COUNTED]

    expected = twins.value_and_error(lambda w: twin(w, POLICY, 0.8, horizon, limit), len(episodes))
    assert value_and_error(found) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("horizon", [None, 3])
def test_rows_that_were_not_counted_still_score_the_counted_model(horizon, monkeypatch):
    world = Table(ending=0.3)
    logs = world.logs(3000)
    whole = counted(target_of(logs, world.greedy, horizon), None)
    monkeypatch.setattr(nuisances, "TABLE_ROWS", 1000)

    part = counted(target := target_of(logs, world.greedy, horizon), None)

    assert target.models.sample.n < 1500
    assert part.value == pytest.approx(whole.value, abs=whole.margin() / 3)
    assert part.margin() == pytest.approx(whole.margin(), rel=0.15)


def test_a_pair_with_few_rows_borrows_the_variance_of_the_others():
    actions, rewards = np.append(1, np.zeros(40, int)), np.random.default_rng(0).normal(size=41)
    logs = {"observations": 0 * actions, "actions": actions, "rewards": rewards, "gamma": 1.0}
    logs["terminals"] = np.ones(41, bool)

    once, often = (estimates(target_of(logs, row[None]))[Method.COUNTED] for row in np.eye(2)[::-1])

    pooled = rewards[1:].var(ddof=1)
    assert once.variance == pytest.approx(pooled)
    assert often.extra_variance == pytest.approx(pooled / 40 * PRIOR_ROWS / (39 + PRIOR_ROWS))


@pytest.mark.parametrize("horizon", [None, 3])
def test_importance_sampling_and_the_doubly_robust_estimate(horizon):
    logs = with_propensities(WORLD.logs(70, 7))
    episodes, target = twins.episodes_of(logs), target_of(logs, POLICY, horizon)
    ratios = [[POLICY[step.state, step.action] / 0.5 for step in each] for each in episodes]
    firsts = np.flatnonzero(target.models.sample.data.firsts)
    rewards, residuals, starts = [[s.reward for s in each] for each in episodes], [None] * 70, {}
    for fold in target.models.sample.folds:
        q = twins.counted_values(episodes, 1.0 * fold.training[firsts], POLICY, 0.8, horizon)
        v = [(POLICY * each).sum(axis=1) for each in q]
        for i in np.flatnonzero(fold.held[firsts]):
            to_go = [max(horizon - t, 1) if horizon else -1 for t in range(len(episodes[i]))]
            starts[i] = v[-1][episodes[i][0].state]
            residuals[i] = [
                s.reward + 0.8 * (not s.is_terminal) * v[h - 1][s.after] - q[h][s.state, s.action]
                for s, h in zip(episodes[i], to_go, strict=True)
            ]

    def plain(weights):
        return twins.reweighted(episodes, weights, ratios, rewards, 0.8, horizon)

    def robust(weights):
        start = np.average([starts[i] for i in range(70)], weights=weights)
        return start + twins.reweighted(episodes, weights, ratios, residuals, 0.8, horizon)

    found = estimates(target)

    for method, twin in ((Method.IMPORTANCE, plain), (Method.DOUBLY_ROBUST, robust)):
        expected = twins.value_and_error(twin, 70)
        assert value_and_error(found[method]) == pytest.approx(expected, rel=1e-6)


def by_episode(effects, count):
    return effects.reshape(count, -1).sum(axis=1)


@pytest.mark.parametrize("horizon", [None, 4])
def test_lstdq(horizon):
    logs = Regulator().logs(30, 10)
    target = target_of(logs, lambda states: -0.5 * states, horizon)
    fit, sample = target.value_fits(1)[0], target.models.sample

    def features(states, actions):
        return fit.basis.coding(fit.basis.feature_map(states), actions).algebra()

    here, there = logs["observations"], logs["next_observations"]
    rows = features(here, logs["actions"]), 0.9 * features(there, -0.5 * there), logs["rewards"]
    starts = features(here[::10], -0.5 * here[::10])
    values = starts @ twins.lstd(*rows, fit.ridge, horizon)[0][-1]
    effects = twins.lstd_effects(*rows, sample.folds, starts.mean(axis=0), fit.ridge, horizon)
    error = twins.standard_error(by_episode(effects, 30) + values / 30)

    # pe's features are in single precision.
    assert value_and_error(start_value(fit)[0]) == pytest.approx((values.mean(), error), rel=3e-3)


def test_returns_that_a_model_completes():
    logs = Regulator().logs(30, 10)
    models = target_of(logs).models
    fit = next(each for each in best_ridges(models.state_values) if not each.equations.lam)
    here, there = (
        fit.basis.feature_map(logs[key]).algebra() for key in ("observations", "next_observations")
    )
    rows, cut = (here, 0.9 * there, logs["rewards"]), there[9::10]
    tails = np.clip(cut @ twins.lstd(*rows, fit.ridge)[0][-1], *models.limits)
    returns = [twins.discounted(each, 0.9) for each in twins.episodes_of(logs)] + 0.9**10 * tails
    effects = twins.lstd_effects(*rows, models.sample.folds, cut.mean(axis=0), fit.ridge)
    error = twins.standard_error(returns / 30 + 0.9**10 * by_episode(effects, 30))

    found = completed_by(fit, models, OpenTail.of(models))

    assert value_and_error(found) == pytest.approx((returns.mean(), error), rel=3e-3)


def test_the_simulator_on_a_process_that_it_can_learn_exactly():
    """The twin runs the true process from the same starts, and the folds leave it no noise."""
    world = Regulator(noise=0)
    logs = world.logs(100, 8)
    values = world.values(logs["observations"][::8, 0], gain=0.5, jitter=0, horizon=6)

    found = estimates(target_of(logs, lambda states: -0.5 * states, 6))[Method.SIMULATOR]

    expected = values.mean(), twins.standard_error(values / 100)
    assert (found.value, found.variance**0.5) == pytest.approx(expected, rel=0.01)


def test_the_simulators_jackknife():
    """Each simulator overpays by its own sum, and a huge ridge leaves that uncorrected."""
    target = target_of(Regulator(noise=0).logs(40, 10), lambda states: -0.5 * states, 1)
    world, extras = target.models.simulators.world, np.array([0, 0.1, 0.2, 0.5])
    world.members = [
        replace(each, rewards=(extra, extra))
        for each, extra in zip(world.members, extras, strict=True)
    ]

    found = corrected(world, target.actor, trust=calibration.KERNELS._replace(ridge=1e12))

    assert found.jackknife @ found.jackknife == pytest.approx(3 * extras.var(), rel=0.05)
