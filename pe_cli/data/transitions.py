"""The one in-memory form of trajectories."""

from dataclasses import dataclass

import numpy as np

from pe_cli.data.matrices import FeatureMatrix

# The fields that hold one entry a row, or None.
ROW_FIELDS = (
    "rewards",
    "terminals",
    "ends",
    "ratios",
    "midway",
    "actions",
    "behavior",
    "extras",
    "inherits",
    "weights",
    "clusters",
    "censored",
    "metrics",
    "segments",
)


@dataclass(frozen=True)
class Transitions:
    """n validated rows, in order: a whole data set, or one chunk of a stream.

    Each state is stored once. `states[t]` is φ_t for t < n, and `states[successors[t]]` is φ'_t.
    The successor is t + 1 inside an episode, t on a terminal row (where φ' never counts), and
    otherwise one of the extra states that follow the first n.
    """

    states: FeatureMatrix
    successors: np.ndarray  # (n,) uint32
    rewards: np.ndarray  # (n,) float64
    terminals: np.ndarray  # (n,) bool
    ends: np.ndarray  # (n,) bool: the episode's last row, for any reason
    ratios: np.ndarray | None = None  # (n,) float64; None on-policy
    midway: np.ndarray | None = None  # (n,) bool: the log joins an episode here, after its start
    actions: np.ndarray | None = None  # (n, k) float64
    behavior: np.ndarray | None = None  # (n,) the log-probability of the action when it was taken
    extras: np.ndarray | None = None  # (n, m) other columns, as the header lists them
    # (n,) the share of the earlier rows' trace that a row takes on. Only action values have it,
    # and all of their next states are extra ones.
    inherits: np.ndarray | None = None
    weights: np.ndarray | None = None  # (n,) float64: the sampling weight of the row's episode
    clusters: np.ndarray | None = None  # (n,) int64: equal for episodes that share an effect
    # (n,) bool: the step's outcome was never seen. Such a row is terminal, and its rewards are 0.
    censored: np.ndarray | None = None
    metrics: np.ndarray | None = None  # (n, m) other rewards, as the header lists them
    segments: np.ndarray | None = None  # (n, s) likewise. Only an episode's first row counts
    choices: np.ndarray | None = None  # a policy's, with a row for each of `states`
    continues: bool = False  # row 0 carries on the episode that the previous chunk left open

    @property
    def n(self) -> int:
        return len(self.rewards)

    @property
    def firsts(self) -> np.ndarray:
        """(n,) bool: the row is the first that is logged of its episode."""
        return np.concatenate(([not self.continues], self.ends[:-1]))

    @property
    def starts(self) -> np.ndarray:
        """(n,) bool: the row's state is one that an episode started from."""
        return self.firsts if self.midway is None else self.firsts & ~self.midway


def number_successors(terminals: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """`Transitions.successors`, where `apart` marks the rows whose next state is an extra one."""
    n = len(terminals)
    successors = np.arange(n, dtype=np.uint32) + ~terminals
    successors[apart] = n + np.arange(np.count_nonzero(apart))
    return successors
