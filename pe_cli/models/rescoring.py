"""An LSTD fit of state values to a sample, carried over to all the logged rows.

    θ_all ≈ θ + A⁻¹ (mean_all q z δ − mean_sample q z δ)

This is one Newton step, with the sample's A. Only one value of θ is wanted, so the pass needs just
two functions of each state, and never the features themselves.
"""

from typing import NamedTuple

import numpy as np

from pe_cli.features.kernel import Kernel
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.history.batches import batches
from pe_cli.models.kernels import KernelPredictor
from pe_cli.models.selection import Candidate
from pe_cli.system.progress import report


class Rescored(NamedTuple):
    shift: float  # of the value
    units: np.ndarray
    effects: np.ndarray  # of those units' TD errors on it
    start_units: np.ndarray
    start_values: np.ndarray  # by the sample's fit


def rescored(fit: Candidate, query: np.ndarray) -> Rescored | None:
    """For the value `query` · θ. None where the sample has all the rows, or θ is no fixed point of
    state values on a kernel."""
    equations, sample, kernel = fit.equations, fit.basis.sample, fit.basis.feature_map
    if sample.n == sample.source.n or not sample.has_enough_episodes:
        return None
    if equations.question.horizon or fit.basis.taken or not isinstance(kernel, Kernel):
        return None
    a, b, _ = equations.moments.means(None, fit.ridge)
    adjoint, theta, gamma = np.linalg.solve(a.T, query), fit.path[-1], equations.question.gamma
    predictor, parts = KernelPredictor(kernel, np.column_stack([adjoint, theta])), []
    for batch in batches(sample):
        report("scoring the fitted values on all rows")
        data, starts = batch.sample.data, batch.sample.starts
        weights, values = predictor(batch.sample.points).T
        ratios = np.ones(data.n) if equations.ratios is None else np.asarray(data.ratios)
        decays = np.append(0, gamma * equations.lam * (ratios * ~data.ends)[:-1])
        traces = sums_to_go(weights[data.n - 1 :: -1], decays[::-1])[::-1]
        errors = data.rewards + gamma * ~data.terminals * values[data.successors] - values[: data.n]
        units, places = np.unique(batch.labels, return_inverse=True)
        effects = np.bincount(places, ratios * traces * errors) / sample.source.n
        parts.append((units, effects, batch.labels[starts], values[starts]))
    units, effects, start_units, start_values = map(np.concatenate, zip(*parts, strict=True))
    own = adjoint @ (b - equations.moments.means(None, 0)[0] @ theta)
    return Rescored(float(effects.sum() - own), units, effects, start_units, start_values)
