"""All that is needed to value a new state."""

from dataclasses import dataclass, field

import numpy as np

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.features.base import FeatureMap


@dataclass(frozen=True)
class Reading:
    """How the training data was read, so that new data is read alike."""

    keys: dict[str, str] = field(default_factory=dict)  # paths, by role
    parts: dict[str, tuple[int, ...]] | None = None  # of an observation, in order, with shapes
    vocabulary: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    theta: np.ndarray
    w: np.ndarray | None
    seen: np.ndarray  # the features that some training row had
    feature_map: FeatureMap | None
    reads_observations: bool  # it was trained on observations, not on a file's own features
    status: str
    reading: Reading = field(default_factory=Reading)

    def values(
        self, states: FeatureMatrix, are_observations: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value, and whether it rests on unseen features or lies past the map's
        bounds."""
        if not (are_observations and self.feature_map):
            return states @ self.theta, states.touches(~self.seen)
        features = self.feature_map(states.algebra())
        unseen = features.touches(~self.seen) | self.feature_map.outside(states.algebra()).any(
            axis=1
        )
        return features @ self.theta, unseen
