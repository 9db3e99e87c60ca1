"""Sampling weights, clusters and censoring, against naive twins and true values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_cli
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.methods.importance import importance_sampling
from pe_cli.estimators.methods.returns import logged_returns
from pe_cli.models.population import copies_for
from reference import decisions
from reference import estimators as twins
from worlds import Table, assert_coverage, holds, target_of

WORLD = Table(states=3, actions=2, gamma=0.8, ending=0.3)
POLICY = np.array([[0.6, 0.4], [0.4, 0.6], [0.55, 0.45]])
LOST, CLUSTERED = ("censored=censored",), ("cluster=cluster",)


def numbered(logs):
    return np.append(0, np.cumsum(logs["terminals"] | logs["timeouts"])[:-1])


def only(logs, rows):
    return {name: each[rows] if np.ndim(each) else each for name, each in logs.items()}


def censored(logs, hazards, seed=0):
    episodes = numbered(logs)
    is_lost = np.random.default_rng(seed).random(len(episodes)) < hazards
    before = np.cumsum(is_lost) - is_lost
    is_kept = before == before[np.searchsorted(episodes, episodes)]
    return only(logs | {"episode": episodes, "censored": is_lost}, is_kept)


@given(st.lists(st.floats(0, 50), min_size=1, max_size=30).filter(any), st.integers(0, 99))
def test_copies_are_their_weights_rounded(weights, seed):
    weights = np.array(weights)
    copies = copies_for(weights, np.ones(len(weights), int), seed)

    assert np.abs(copies - weights / weights.sum() * copies.sum()).max() < 1 + 1e-6
    assert not copies[weights == 0].any()


@pytest.mark.parametrize("flags", [{}, {"chunk_rows": 17, "lam": 0.7}])
def test_whole_weights_fit_the_model_of_repeated_episodes(flags):
    logs = WORLD.logs(40, 6)
    episodes, weights = numbered(logs), np.random.default_rng(0).integers(4, size=40)
    rows = np.concatenate([np.flatnonzero(episodes == k) for k in np.repeat(range(40), weights)])
    weighted = logs | {"sample_weight": 0.1 * weights[episodes]}

    found, expected = (
        pe_cli.evaluate(each, features="onehot", **flags) for each in (weighted, only(logs, rows))
    )

    assert found.theta == pytest.approx(expected.theta)
    assert found.summary["episodes"] == 40
    assert found.value.high - found.value.low > 1.2 * (expected.value.high - expected.value.low)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_weighted_returns_and_importance_sampling(seed):
    logs, weights = WORLD.logs(60, 99, seed=seed), np.random.default_rng(seed).uniform(1, 3, 60)
    episodes, numbers = twins.episodes_of(logs), numbered(logs)
    logs |= {"sample_weight": weights[numbers], "behavior_probs": np.full(len(numbers), 0.5)}
    ratios = [[POLICY[step.state, step.action] / 0.5 for step in each] for each in episodes]
    rewards = [[step.reward for step in each] for each in episodes]
    target = target_of(logs, POLICY)

    for found, own in (
        (logged_returns(target.models), [np.ones(len(each)) for each in episodes]),
        (importance_sampling(target, None), ratios),
    ):
        expected = twins.value_and_error(
            lambda each, own=own: twins.reweighted(episodes, each * weights, own, rewards, 0.8), 60
        )
        assert (found.value, found.variance**0.5) == pytest.approx(expected, rel=1e-6)


def test_a_clusters_error_is_that_of_its_sum_and_it_stays_in_one_fold():
    logs = WORLD.logs(60, 99)
    returns = np.array([twins.discounted(each, 0.8) for each in twins.episodes_of(logs)])
    clusters = np.random.default_rng(0).permutation(60) ** 2 // 400
    models = target_of(logs | {"cluster": clusters[numbered(logs)]}, key=CLUSTERED).models
    sums, sizes = np.bincount(clusters, returns - returns.mean()) / 60, np.bincount(clusters)

    found = Assessor(models).logged.estimate

    assert found.variance == pytest.approx((sums**2 / (1 - sizes / 60)).sum())
    assert found.influence.freedom == pytest.approx(60**2 / (sizes @ sizes) - 1)
    assert len({*zip(clusters[numbered(logs)], models.sample.homes, strict=True)}) == len(sizes)
    kept, held = (set(each.roster.units) for each in models.logs.hold_out(0.3, 0))
    assert held and not kept & held


def test_the_returns_of_censored_episodes():
    logs = censored(WORLD.logs(60, 99), 0.15)
    models = target_of(logs, key=LOST).models
    rows = logs["rewards"], logs["censored"], models.rows.staying, models.rows.expected_returns
    expected = [
        decisions.followed_return(*(each[logs["episode"] == k] for each in rows), 0.8)
        for k in range(60)
    ]

    assert models.returns.totals == pytest.approx(expected)
    # Models see each episode up to its loss, and the state in which it was lost.
    data = models.sample.data
    assert not data.censored.any()
    assert set(data.rewards) <= set(logs["rewards"][~logs["censored"]])
    assert (~data.terminals & data.ends).any()


def test_intervals_hold_under_weights_and_clusters():
    hits = []
    for seed in range(40):
        logs, rng = WORLD.logs(120, 99, seed=seed), np.random.default_rng(seed)
        episodes = numbered(logs)
        logs["rewards"] += rng.normal(0, 0.5, 12)[episodes % 12] * (
            np.diff(episodes, prepend=-1) > 0
        )
        chances = np.where(np.bincount(episodes, logs["rewards"]) > 0, 0.9, 0.3)
        logs |= {"cluster": episodes % 12, "sample_weight": 1 / chances[episodes]}
        found = pe_cli.evaluate(only(logs, (rng.random(120) < chances)[episodes]), key=CLUSTERED)
        hits.append(holds(found.value, WORLD.value(WORLD.uniform, 50)))
    assert_coverage(hits)


def test_losing_the_best_steps_biases_neither_policy():
    logs = WORLD.logs(1500, 99)
    is_best = logs["actions"] == WORLD.greedy.argmax(axis=1)[logs["observations"]]
    logs = censored(logs, np.where(is_best, 0.4, 0.02))

    ranking = pe_cli.rank(logs, {"greedy": lambda shown: WORLD.greedy[shown.ravel()]}, key=LOST)

    for ranked, policy in zip(ranking.policies, (WORLD.greedy, WORLD.uniform), strict=True):
        assert holds(ranked.value, WORLD.value(policy, 50))
        assert ranked.value.high - ranked.value.low < 0.45


def test_steps_that_are_always_lost_leave_the_value_open():
    shown = np.arange(600) % 3
    logs = {
        "observations": shown,
        "rewards": np.random.default_rng(0).random(600) + 1 * (shown > 0),
    }

    found = pe_cli.evaluate(logs | {"censored": shown == 2}, key=LOST, one_step=True, check=False)

    assert found.summary["unsupported"] == pytest.approx(1 / 3, abs=0.07)
    assert found.value.low < 0.85 < 1.2 < found.value.high


@pytest.mark.parametrize(
    ("column", "words"),
    [({"censored": np.ones(9, bool)}, "every row"), ({"cluster": [4] * 9}, "one")],
)
def test_logs_that_can_show_nothing_are_refused(column, words):
    logs = {"observations": np.arange(9) % 2, "rewards": np.arange(9.0)} | column
    with pytest.raises(pe_cli.InputError, match=words):
        pe_cli.evaluate(logs, key={name: name for name in column}, one_step=True)
