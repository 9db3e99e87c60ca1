"""Continuous actions, on a plant whose load is fixed for a run and never logged."""

from pathlib import Path

import numpy as np
import pytest

import pe_cli
from pe_cli import InputError, improve
from pe_cli.control import gradient, simulated
from support import pe, read_csv, refusal

STEPS = 12


def episodes(policy, count, seed=0):
    """Each step's level, valve, reward and next level."""
    rng, steps, memory = np.random.default_rng(seed), [], None
    level, load = rng.normal(size=(2, count, 1)) * [[[1]], [[0.4]]]
    for _ in range(STEPS):
        valve, memory = policy(level, memory)
        after = 0.9 * level + valve - load + rng.normal(0, 0.05, level.shape)
        steps.append((level, valve, -abs(after), after))
        level = after
    return [np.concatenate(each, axis=1).reshape(-1, 1) for each in zip(*steps, strict=True)]


def worth(policy):
    return episodes(policy, 4000, seed=1)[2].mean() * STEPS


def logger(level, memory):
    rng = memory or np.random.default_rng(5)
    return rng.normal(-0.3 * level, 0.6), rng


def integrator(level, memory, gain=0.9, reset=0.5):
    total = level if memory is None else memory + level
    return -gain * level - reset * (total - level), total


level, valve, rewards, after = episodes(logger, 200)
LOGS = {
    "observations": level,
    "next_observations": after,
    "actions": valve,
    "rewards": rewards[:, 0],
    "timeouts": np.arange(len(level)) % STEPS == STEPS - 1,
    "terminals": np.zeros(len(level), bool),
}


def test_the_controller_is_good_within_bounds_and_honestly_valued():
    result = improve(LOGS, horizon=STEPS, out="a")
    policy = pe_cli.load("a").policy
    truth, by_hand = worth(lambda x, _: (policy(x), None)), worth(lambda x, _: (-0.9 * x, None))
    assert truth - worth(logger) > 0.9 * (by_hand - worth(logger))
    assert result.value.low <= truth
    assert "the gain is real" in str(result)
    assert policy([[-1e3], [1e3]]).ravel().tolist() == [valve.max(), valve.min()]

    np.savez("levels.npz", observations=level[:3])
    pe("predict", run="a", data="levels.npz", out="a.csv")
    assert [float(row["action"]) for row in read_csv("a.csv")] == policy(level[:3]).ravel().tolist()
    pe("plot", "a", out="a.svg")
    assert "The action" in Path("a.svg").read_text()


def test_memory_cancels_the_load_and_the_search_resumes(monkeypatch):
    asked, calls, improved = (
        {"horizon": STEPS, "memory": True, "holdout": 0},
        [],
        gradient.Optimiser.improved,
    )
    monkeypatch.setattr(simulated, "LINEAR_ITERATIONS", 20)
    whole = improve(LOGS, **asked)
    assert worth(whole.policy) > 0.9 * worth(lambda x, _: (-1.2 * x, None))

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return improved(*arguments)

    monkeypatch.setattr(gradient.Optimiser, "improved", interrupted)
    with pytest.raises(KeyboardInterrupt):
        improve(LOGS, out="a", **asked)
    with pytest.raises(InputError, match="memory"):
        improve(LOGS, out="a", resume=True, **asked | {"memory": False})
    improve(LOGS, out="a", resume=True, **asked)
    assert len(calls) == 3
    assert worth(pe_cli.load("a").policy) == worth(whole.policy)
    np.savez("levels.npz", observations=level[:3])
    assert "3 rows" in pe("predict", run="a", data="levels.npz", key="episode=none", out="b").stdout


def test_a_users_controller_is_tuned():
    ranges = {"reset": (-0.3, 1.5)}
    result = improve(LOGS, horizon=STEPS, policy=integrator, tune=ranges, holdout=0, out="a")
    best = max(worth(lambda *x, k=k: integrator(*x, reset=k)) for k in np.linspace(0, 1, 6))
    assert worth(result.policy) > 1.1 * best
    assert pe_cli.load("a").parameters == result.parameters
    assert "your own code" in refusal("export", "a", out="a.onnx")
    for settings, words in (
        ({"tune": ranges}, "together"),
        ({"policy": integrator, "tune": {"kp": (0, 1)}}, "names kp"),
        ({"policy": integrator, "tune": {"gain": (1, 0)}}, "from low to high"),
    ):
        with pytest.raises(InputError, match=words):
            improve(LOGS, horizon=STEPS, **settings)
