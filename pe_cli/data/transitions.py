"""The one in-memory form of trajectories."""

from dataclasses import dataclass

import numpy as np

from pe_cli.data.matrices import FeatureMatrix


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
    continues: bool = False  # row 0 carries on the episode that the previous chunk left open

    @property
    def n(self) -> int:
        return len(self.rewards)

    @property
    def starts(self) -> np.ndarray:
        """(n,) bool: the row is its episode's first."""
        return np.concatenate(([not self.continues], self.ends[:-1]))
