"""Tuning the parameters of a user's own controller in the learned simulators.

Every candidate meets the same random numbers, so its score is a fixed function of its parameters.
A Latin hypercube finds a good region, and Nelder and Mead's simplex then refines it.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.optimize import minimize

from pe_cli.control.judge import simulated_score
from pe_cli.control.search import Found, Record, Search
from pe_cli.data.policy import Policy
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances

# Both are for each parameter.
DESIGN_POINTS = 8
SIMPLEX_TRIALS = 14
SIMPLEX_SIZE = 0.15
TRIAL_STEPS = 12_000
# A positive range that spans this factor is searched by its logarithm.
WIDE = 100

Ranges = Mapping[str, tuple[float, float]]


def parameters_at(ranges: Ranges, shares: np.ndarray) -> dict[str, float]:
    """From a point of the unit cube."""
    found = {}
    for (name, (low, high)), share in zip(ranges.items(), shares.tolist(), strict=True):
        is_wide = 0 < WIDE * low <= high
        value = low * (high / low) ** share if is_wide else low + share * (high - low)
        found[name] = min(
            max(float(f"{value:.4g}") if high - low > 0.01 * abs(value) else value, low), high
        )
    return found


def tuned(
    models: Nuisances,
    search: Search,
    world: World,
    controller: Callable[[dict[str, float]], Policy],
    ranges: Ranges,
) -> Found:
    tried: dict[str, dict[str, float]] = {}

    def trial(parameters: dict[str, float]) -> Record:
        score = simulated_score(models, world, controller(parameters), TRIAL_STEPS)
        return {"changes": [np.nan], "score": score}

    def loss(shares: np.ndarray) -> float:
        parameters = parameters_at(ranges, shares)
        name = ", ".join(f"{name} = {value:.10g}" for name, value in parameters.items())
        tried[name] = parameters
        return -search.tried(name, partial(trial, parameters))["score"]

    count, rng = len(ranges), np.random.default_rng(models.seed)
    points = DESIGN_POINTS * count
    design = (rng.random((points, count)).argsort(axis=0) + 0.5) / points
    start = min([np.full(count, 0.5), *design], key=loss)
    simplex = start + SIMPLEX_SIZE * np.eye(count + 1, count, -1) * np.where(start < 0.5, 1, -1)
    options = {"initial_simplex": simplex, "maxfev": SIMPLEX_TRIALS * count, "xatol": 0.005}
    minimize(loss, start, method="Nelder-Mead", bounds=[(0, 1)] * count, options=options)
    best = max(tried, key=lambda name: search[name]["score"])
    reason = f"they did best of {len(tried)} settings in learned simulators"
    return Found(best, controller(tried[best]), reason, parameters=tried[best])
