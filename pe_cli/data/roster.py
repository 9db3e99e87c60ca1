"""What is known of each episode as a whole: where it came from, and how much it counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.tally import Tally
from pe_cli.data.transitions import Transitions

EPISODE_FIELDS = ("weights", "clusters", "segments")


def effective_size(weights: np.ndarray) -> float:
    """Kish's: the number of equal weights that would leave a mean as much noise."""
    return float(weights.sum() ** 2 / (weights @ weights or 1))


@dataclass(frozen=True)
class Roster:
    """Episodes keep their numbers in any subset or resample, so that estimates can be paired."""

    origins: np.ndarray  # each episode's number in the logs as they were read
    units: np.ndarray  # the number of its independent unit: its cluster, or else its origin
    weights: np.ndarray | None = None
    segments: np.ndarray | None = None  # (episodes, columns)

    @classmethod
    def of(cls, count: int, firsts: "FirstRows | None" = None) -> Self:
        origins, columns = np.arange(count), firsts.columns if firsts else {}
        weights, clusters, segments = (
            np.concatenate(columns[name]) if name in columns else None for name in EPISODE_FIELDS
        )
        units = origins if clusters is None else np.unique(clusters, return_inverse=True)[1]
        return cls(origins, units, weights, segments)

    def __getitem__(self, episodes: np.ndarray) -> "Roster":
        return Roster(**{k: v[episodes] for k, v in vars(self).items() if v is not None})

    @property
    def shares(self) -> np.ndarray:
        """Each episode's share of the population."""
        weights = np.ones(len(self.units)) if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def copies(self) -> np.ndarray:
        """For each episode, how often it is here. A resample can repeat one."""
        return np.bincount(self.origins)[self.origins]

    @property
    def is_plain(self) -> bool:
        """Whether the episodes are independent, and count alike."""
        return self.weights is None and np.array_equal(self.units, self.origins)


class FirstRows(Tally):
    def __init__(self) -> None:
        self.columns: dict[str, list[np.ndarray]] = {}

    def add(self, chunk: Transitions) -> None:
        for name in EPISODE_FIELDS:
            if (column := getattr(chunk, name)) is not None:
                self.columns.setdefault(name, []).append(column[chunk.firsts])
