"""Products with dense features in O(d) a row, on rows that are stored or made as they are needed.

Features may be in single precision. Every sum over them is in double, so a product is linear.
"""

import numpy as np

from pe_kernels.features import make
from pe_kernels.jit import inline, inline_with, kernel
from pe_kernels.layout import BUNCH, Blocks, Source
from pe_kernels.points import dot


@kernel
def fill(source: Source, first: int, scratch: np.ndarray, out: np.ndarray) -> None:
    """The features of len(out) states, from `first` on."""
    for start in range(0, len(out), BUNCH):
        stop = min(start + BUNCH, len(out))
        make(source, first + start, first + stop, scratch, 0)
        for row in range(start, stop):
            features, own = scratch[row - start], out[row]
            for j in range(len(own)):
                own[j] = features[j]


@inline
def _values(
    features: np.ndarray, blocks: Blocks, row: int, state: int, weights: np.ndarray
) -> tuple[float, float]:
    """A state's value as this row's own, and as a next state. A `row` of −1 skips the first."""
    here = there = 0.0
    for block in range(len(blocks.leads)):
        taken = 0.0 if row < 0 else blocks.taken[row, block]
        if taken or blocks.onward[state, block]:
            value = dot(features[: blocks.leads[block]], weights[block])
            here, there = here + taken * value, there + blocks.onward[state, block] * value
    return here, there


@inline_with("contract")
def _add(features: np.ndarray, factor: float, out: np.ndarray) -> None:
    for j in range(len(features)):
        out[j] += factor * features[j]


@kernel
def td_sums(
    source: Source,
    blocks: Blocks,
    successors: np.ndarray,
    ratios: np.ndarray,
    decays: np.ndarray,
    rewards: np.ndarray,
    reward_weight: float,
    gamma: float,
    weights: np.ndarray,
    runs: np.ndarray,
    cutoff: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σ φ_t e_t over each run of rows to `out`, which has a row for each block, as `weights`.

    e_t = q_t (u_t·weights − `reward_weight` r_t) + decays[t + 1] e_{t+1}, so over all rows this is
    n (Aθ − b). Going backwards, each state is made once. It starts as far past a run's end as the
    decays stay above `cutoff`, so that runs are independent.
    """
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        reach, share = stop, decays[stop]
        while share > cutoff:
            reach += 1
            share *= decays[reach]
        error = there = 0.0
        for last in range(reach, start, -BUNCH):
            first = max(last - BUNCH, start)
            make(source, first, last, scratch, 0)
            for t in range(last - 1, first - 1, -1):
                successor, features = int(successors[t]), scratch[t - first]
                if successor == t or not gamma:
                    there = 0.0
                elif successor != t + 1 or successor == reach:
                    make(source, successor, successor + 1, scratch, BUNCH)
                    there = _values(scratch[BUNCH], blocks, -1, successor, weights)[1]
                target = reward_weight * rewards[t] + gamma * there
                here, there = _values(features, blocks, t, t, weights)
                error = ratios[t] * (here - target) + decays[t + 1] * error
                for block in range(len(blocks.leads) if t < stop else 0):
                    factor = error * blocks.taken[t, block]
                    if factor:
                        _add(features[: blocks.leads[block]], factor, out[block])
