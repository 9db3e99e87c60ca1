"""The chosen model grows with the rows where that helps, judged by the true values."""

import numpy as np
import pytest

import pe_cli
from pe_cli.estimators import growth
from pe_cli.models import nuisances, selection


def errors_by_growth(function, monkeypatch):
    """Of one-step episodes, whose values are the function's: as chosen, and as grown."""
    monkeypatch.setattr(nuisances, "ON_POLICY_ROWS", 500)
    monkeypatch.setattr(selection, "PILOT_CENTERS", 4)
    for module in (selection, growth):
        monkeypatch.setattr(module, "CENTERS", 24)
    rng = np.random.default_rng(0)
    states, fresh = rng.uniform(-1, 1, (13500, 2)), rng.uniform(-1, 1, (500, 2))
    rewards = function(states) + rng.normal(0, 0.1, len(states))
    logs = {"observations": states, "rewards": rewards, "terminals": np.ones(len(states), bool)}
    results = [pe_cli.evaluate(logs, gamma=0.9, algo=algo) for algo in ("lstd", "auto")]
    errors = [np.std(result.predict(fresh) - function(fresh)) for result in results]
    return errors, [result.summary["settings"]["features"] for result in results]


def test_a_rough_function_gets_more_centres(monkeypatch):
    errors, specs = errors_by_growth(lambda x: np.sin(5 * x).prod(axis=1), monkeypatch)
    assert [spec.split(",")[0] for spec in specs] == ["kernel:centers=24", "kernel:centers=72"]
    assert errors[1] < 0.5 * errors[0]


def test_a_quadratic_gets_none(monkeypatch):
    errors, specs = errors_by_growth(lambda x: x[:, 0] + x[:, 1] ** 2, monkeypatch)
    assert specs[0] == specs[1]
    assert errors == pytest.approx([0, 0], abs=0.01)
